"""`where` as a condition."""

import sqlite3

import pytest

from statevec.common.errors import InputError

ROWS = [
    {
        "text": f"text {n}" + " select" * (n % 7 == 0),
        "quality": n / 4,
        "Star count": n % 5,
        "checked": n % 2 == 0,
        "zip": f"{n:03}",
        "meta": {"lang": ["en", "de", "fr", None][n % 4]},
    }
    for n in range(40)
]


def kept(loaded):
    return sorted(each.text for split in loaded.corpus.splits.values() for each in split)


@pytest.mark.parametrize(
    "condition",
    [
        "quality > 3 and meta.lang != 'de'",
        "Quality >= 9.5 or quality < 1",
        '"Star count" in (1, 4) and not checked',
        "meta.lang is null or meta.lang = 'fr'",
        "text like '%select%' and length(text) > 13",
        "quality * 4 between 9 and 21",
        "zip > '030'",
        "(quality > 3) = (length(text) <> 6) or text = '1 < 2 < 3'",
        "case when quality >= 3 then quality else -1 end <= 5",
        "cast(\"Star count\" as text) = '3'",
    ],
)
def test_a_condition_keeps_the_rows_that_sqlite_keeps(probe, condition):
    with sqlite3.connect(":memory:") as base:
        base.execute('create table meta (text, quality, "Star count", checked, zip, lang)')
        rows = [(*list(row.values())[:-1], row["meta"]["lang"]) for row in ROWS]
        base.executemany("insert into meta values (?, ?, ?, ?, ?, ?)", rows)
        expected = sorted(text for (text,) in base.execute(f"select text from meta where {condition}"))
    assert kept(probe(ROWS, where=condition, text="text", kind="loss")) == expected


def test_a_column_of_a_condition_is_no_label_and_rows_without_a_value_are_counted(dataset):
    loaded = dataset(
        [["text", "quality"], *([f"t {n}", n % 5 or ""] for n in range(50))], where="quality > 2"
    )
    assert (loaded.task, len(kept(loaded))) == ("causal_lm", 20)
    assert "left out 10 of 50 rows, which lack a value" in loaded.corpus.notes[0]


def test_a_condition_reads_decimal_commas(probe):
    assert kept(probe("text;quality\na;2,5\nb;10,5\n", where="quality > 3", kind="loss")) == ["b"]


def test_the_length_of_a_list_is_not_taken_for_that_of_its_text(probe):
    rows = [{"text": f"t{n}", "tags": ["a"] * n} for n in range(3)]
    with pytest.raises(InputError, match="'tags' holds lists"):
        probe(rows, where="length(tags) > 1", text="text", kind="loss")
    assert kept(probe(rows, where="char_length(tags) > 2", text="text", kind="loss")) == ["t1", "t2"]


def test_values_may_be_asked_of_a_field_too(probe):
    assert len(kept(probe(ROWS, where={"meta.lang": ["EN", "fr"]}, text="text", kind="loss"))) == 20


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("qualty > 3", "names none of the columns"),
        ("quality > 3 and meta.lang = de", "no column 'de'.*single quotes"),
        ("meta.language = 'de'", "no row has a value for 'meta.language'"),
        ("text > 3", "'text' holds texts"),
        ("quality + 1", "true or false of each row"),
        ("quality >", "cannot be evaluated"),
        ("quality > 3 checked", "cannot be evaluated"),
        ("quality > 3 as high", "cannot be evaluated"),
        ("1 < quality <= 3", "between two comparisons"),
        ("1 < length(text) < 7", "between two comparisons"),
        ('"Star count" > 3 | "Star count" < 1', "between two comparisons"),
        ("quality > 100", "no row meets"),
        ("text = 'open", "cannot be read from"),
        ("quality > 3; drop table self", "cannot be read from"),
        ("quality > 3 -- and checked", "cannot be read from"),
        ("text in (select text from read_csv('{file}'))", "may hold no query"),
        ("text in (FROM \"read_csv\" ('{file}'))", "may hold no query"),
        ("checked and exists(with t as (table x) select 1)", "may hold no query"),
    ],
)
def test_a_condition_that_is_wrong_or_would_read_a_file_is_refused(write, probe, condition, message):
    file = write("text\ntext 1\n", "other.csv")
    with pytest.raises(InputError, match=message):
        probe(ROWS, where=condition.format(file=file), text="text", kind="loss")


def test_long_ids_that_lie_near_each_other_are_told_apart(probe):
    rows = [{"text": f"text {n}", "id": 1234567890123456780 + n} for n in range(4)]
    assert kept(probe(rows, text="text", kind="loss", where="id = 1234567890123456781")) == ["text 1"]
    assert len(kept(probe(rows, text="text", kind="loss", where="id * 10 > 0"))) == 4
    with pytest.raises(InputError, match="too long to compare"):
        probe([*rows, {"text": "odd", "id": "1.0"}], text="text", kind="loss", where="id = 1")
    rows = [row | {"id": f"9{row['id']}"} for row in rows]
    assert len(kept(probe(rows, text="text", kind="loss", where="id > 1e19 and id > 50"))) == 4
    assert kept(probe(rows, text="text", kind="loss", where="id = 91234567890123456781")) == ["text 1"]


@pytest.mark.parametrize(
    ("sizes", "wanted", "found"),
    [
        (["1", "1.0", "1,000"], "1", ["1", "1.0"]),
        (["1", "1,000", "1000"], "1,000", ["1,000", "1000"]),
        (["1", "1000"], "1,000", ["1000"]),
        (["1", "1,000", "0,500"], "1", ["1", "1,000"]),
        (["1", "1.000", "1.000.000", "0,5"], "1", ["1"]),
        (["1", "1.000", "3.800"], "1", ["1", "1.000"]),
    ],
)
def test_a_thousand_is_told_from_one_by_the_columns_decimal_mark(probe, sizes, wanted, found):
    rows = [{"text": f"text {size}", "size": size} for size in sizes]
    loaded = probe(rows, text="text", kind="loss", where={"size": wanted})
    assert kept(loaded) == [f"text {size}" for size in found]
