import csv
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statevec.common.errors import InputError
from statevec.data.tables.read import read_table
from statevec.study.sources import Layout
from tests.forms import FORMS, as_text, save, save_workbook

TEXTS = [
    "NA",
    "null",
    "007",
    "Good, but; slow",
    'She said "no"',
    "two\nlines",
    "café 日本",
    "=SUM(A1)",
    '"Open',
]
SCORES = [1.5, -0.25, 1.234, 1000.5, 1.25e-12, 3.0, 0.0, 2.5, 4.75]
ROWS = [["text", "score"], *map(list, zip(TEXTS, SCORES, strict=True))]


@pytest.fixture
def read(tmp_path):
    return lambda text, name="t.csv", **keys: read_table(save(tmp_path / name, text), Layout(**keys))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cells(tmp_path, form):
    table = read_table(FORMS[form](tmp_path, ROWS))
    assert len(table.header) == 2
    assert table.texts("text") == TEXTS
    assert table.numbers("score") == SCORES


cells = st.text(st.sampled_from('ab ,;\t"\n\u2028é#'), min_size=1).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=8), st.sampled_from(",;\t"), st.booleans()
)
def test_what_the_csv_module_writes_is_read_back_or_refused(tmp_path_factory, rows, separator, quote_all):
    text = as_text(
        [("x", "y", "z"), *rows], separator, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    )
    try:
        table = read_table(save(tmp_path_factory.mktemp("csv") / "t.csv", text))
    except InputError as error:
        assert "`quoting" in str(error) or "`separator`" in str(error)
    else:
        assert [tuple(row) for row in table.rows] == rows


def test_spaces_after_a_quote_are_text_only_inside_a_field(read):
    assert read('x,y\na,"b"" \nc"  \n').texts("y") == ['b" \nc']


def test_a_title_and_texts_with_commas_do_not_hide_the_semicolons(read):
    assert read("Results, March\nx;y\na, b;1\nc, d;2\n").texts("x") == ["a, b", "c, d"]


def test_rows_know_their_line(read):
    table = read('Title\n\ntext,label\n"a\nb",x\n\nc,y\n')
    assert list(table.lines) == [4, 7]
    assert table.place(1).endswith("t.csv, line 7")
    assert "the header is line 3" in table.notes[0]


def test_a_tsv_with_an_unbalanced_quote_keeps_every_row(read):
    table = read('text\tlabel\n"Open\tx\nplain\ty\nHe said "hi" twice\tx\n', "t.tsv")
    assert table.texts("text") == ['"Open', "plain", 'He said "hi" twice']


def test_two_stray_quotes_in_a_tsv_are_ambiguous_until_the_key_settles_it(read):
    text = 'text\tlabel\nfirst\tx\n"Open\tx\nplain\ty\nshut"\tx\n'
    with pytest.raises(InputError, match=r"line 3: a double quote.*`quoting: false`"):
        read(text, "t.tsv")
    assert read(text, "t.tsv", quoting=False).texts("text") == ["first", '"Open', "plain", 'shut"']
    assert read(text, "t.tsv", quoting=True).texts("text") == ["first", "Open\tx\nplain\ty\nshut"]


def test_two_stray_quotes_in_a_csv_are_not_merged_in_silence(read):
    assert "line 2: a double quote" in read('text,label\n"Open,x\nplain,y\nshut",x\n').notes[0]


def test_quotes_around_a_tsv_field_stay_where_other_quotes_are_bare(read):
    assert read('a\tb\n"Go"\tx\nsay "go"\ty\n', "t.tsv").texts("a") == ['"Go"', 'say "go"']


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("text,label\na,x\nb, and c,y\nd,x\n", r"line 3 has 3 fields where the header \(line 1\) has 2"),
        ("text,label\nb, and c,y\nd, and e,x\n", r"line 2 has 3 fields"),
        ("text,label\na,x\nb\nc,y\n", "line 3 has 1 fields"),
        ('text,label\na,x\n"b,y\nc,x\n', "line 3: a double quote.*`quoting: false`"),
        ("a,b;c\n1,2;3\n", "set `separator`"),
        ("text,text\na,b\n", "2 columns called 'text'"),
        ("text,label\n", "no rows"),
        ("\n\n", "no rows"),
        ("a\0,\0b\0\n", "NUL.*`encoding`"),
    ],
)
def test_a_broken_file_is_named_with_its_line(read, text, message):
    with pytest.raises(InputError, match=f"t.csv.*{message}"):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_the_key(tmp_path, encoding):
    path = tmp_path / "t.csv"
    path.write_text("text,label\ncafé,x\n", encoding=encoding)
    with pytest.raises(InputError, match=r"is not utf-8 text.*`encoding`"):
        read_table(path)
    assert read_table(path, Layout(encoding=encoding)).texts("text") == ["café"]


def test_one_column_keeps_its_commas(read):
    assert read('text\n"a, b"\nc\n"d, e"\n"f, g"\n').texts("text") == ["a, b", "c", "d, e", "f, g"]
    assert read("text\na, b\nc\nd\n").texts("text") == ["a, b", "c", "d"]


def test_an_unnamed_index_column_is_no_title(read):
    assert read(",text\n0,a\n1,b\n").header == ("column 1", "text")


def test_keys_name_the_header(read):
    assert read("a,x\nb,y\n", columns=("text", "label")).texts("label") == ["x", "y"]
    assert read("made,today\ntext,label\na,x\n", header_row=2).texts("text") == ["a"]
    assert read("text|label\na|x\n", separator="|").texts("label") == ["x"]


def test_a_repeated_header_is_no_row(read):
    table = read("text,label\na,x\ntext,label\nb,y\n")
    assert table.texts("text") == ["a", "b"]
    assert "line 3" in table.notes[0]


def test_spaces_after_separators_are_layout_only_where_the_header_has_them(read):
    assert list(read('a, b\nx, "y, z"\n').cells("b")) == [("y, z",)]
    assert list(read('a,b\n"x", y\n').cells("b")) == [(" y",)]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "1,234"], [1.5, 1.234]),
        (["1.5", "1.234"], [1.5, 1.234]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1\u00a0234,5", "\u22122"], [1234.5, -2]),
        (["0,125", "1E3"], [0.125, 1000]),
    ],
)
def test_the_decimal_mark_follows_from_the_column(read, cells, values):
    assert read("n;m\n" + "".join(f"{cell};x\n" for cell in cells)).numbers("n") == values


@pytest.mark.parametrize("cells", [["1,234", "7"], ["1,234", "2.5"], ["1,5", "2.5"], ["1.234", "7"]])
def test_a_doubtful_mark_is_never_guessed(read, cells):
    with pytest.raises(InputError, match=r"line 2: '1.*ambiguous.*`decimal`"):
        read("n;m\n" + "".join(f"{cell};x\n" for cell in cells)).numbers("n")


def test_the_key_or_another_column_settles_the_mark(read):
    assert read("n;m\n1,234;x\n", decimal=".").numbers("n") == [1234]
    assert read("n;m\n1,234;x\n", decimal=",").numbers("n") == [1.234]
    assert read("n;m\n1,234;0,5\n").numbers("n") == [1.234]


@pytest.mark.parametrize("cell", ["inf", "1e999", "1_000", "12%", "#DIV/0!", "1,2,3"])
def test_what_is_no_finite_number_is_refused(read, cell):
    with pytest.raises(InputError, match=r"line 3: .* is not a number"):
        read(f"n;m\n1;x\n{cell};x\n").numbers("n", missing=True)


def test_missing_numbers_are_allowed_only_on_request(read):
    table = read("n,m\n1,x\nNA,x\n,x\n")
    assert table.numbers("n", missing=True) == [1, None, None]
    with pytest.raises(InputError, match="line 3"):
        table.numbers("n")


def test_a_workbook_with_two_tables_needs_the_key(tmp_path):
    path = save_workbook(tmp_path / "t.xlsx", first=[["a", "b"], [1, 2]], second=[["a", "b"], [3, 4]])
    with pytest.raises(InputError, match="set `sheet` to one of 'first', 'second'"):
        read_table(path)
    assert read_table(path, Layout(sheet="Second")).numbers("a") == [3]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.jsonl", "t.xls"])
def test_a_file_that_is_not_what_its_name_says_is_refused(read, name):
    with pytest.raises(InputError, match=name):
        read("text,label\na,x\n", name)


def test_json_keeps_nested_values_and_late_keys(read):
    table = read('{"a": [1, "é"]}\n\n{"A": null, "b": true}\n', "t.json")
    assert (table.header, table.rows, table.lines) == (("a", "b"), [['[1, "é"]', ""], ["", "true"]], [1, 3])
    assert read('{"version": 1, "data": [{"a": 1}, {"a": 2}]}', "t.json").numbers("a") == [1, 2]


@pytest.mark.parametrize("line", ['{"a": 1', '{"a": 1,}', "[1]", '{"a": "\\ud83d"}', "[" * 100_000])
def test_a_bad_json_line_is_named(read, line):
    with pytest.raises(InputError, match=r"t\.jsonl, line 2 "):
        read(f'{{"a": 1}}\n{line}\n{{"a": 1}}\n', "t.jsonl")


def test_a_32_bit_number_is_read_as_it_was_written(tmp_path):
    pq.write_table(pa.table({"n": pa.array([3.8], pa.float32())}), tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").numbers("n") == [3.8]


def test_input_past_a_limit_is_refused_at_once(read, tmp_path):
    start = time.process_time()
    with pytest.raises(InputError, match="line 2 is longer than the limit"):
        read("a,b\n" + "x" * 5_000_000 + ",1\n")
    with pytest.raises(InputError, match="limit of 2,000 columns"):
        read(",".join(f"c{i}" for i in range(3000)) + "\n" + "1," * 2999 + "1\n")
    with open(tmp_path / "big.csv", "wb") as file:
        file.truncate(32 * 2**30 + 1)
    with pytest.raises(InputError, match="limit of 32 GiB"):
        read_table(tmp_path / "big.csv")
    assert time.process_time() - start < 2


@pytest.mark.parametrize("name", ["text", "Remarks"])
@pytest.mark.parametrize(
    "texts",
    [
        ["Good, but slow", "Cheap, and it shows", "Fine, I suppose"],
        ["No comma", "Good, but slow", "One, two, three", "Fine, I suppose"],
        ["It cost 1,200 in all", "We sold 3,000 of them"],
        ["It rained; we stayed", "It cleared; we left"],
    ],
)
def test_one_column_with_a_comma_in_every_row_is_no_table_under_a_title(read, name, texts):
    table = read("\n".join([name, *texts]))
    assert table.texts(name) == texts
    assert ["one column" in note for note in table.notes] == [True] * (name == "Remarks")


@pytest.mark.parametrize(
    "rows", ["text, label\nso good, x\n", "who, what\na, b\n", "run name, top score\na, 1\nb, 2\n"]
)
@pytest.mark.parametrize("title", ["My table", "Reviews"])
def test_a_title_right_above_a_table_with_spaces_is_still_a_title(read, title, rows):
    assert ", ".join(read(f"{title}\n{rows}").header) == rows.partition("\n")[0]


def test_a_header_that_lacks_a_name_is_refused(read):
    with pytest.raises(InputError, match="'text' could be a title, the only column, or a header that lacks"):
        read("text\nso good,1\nso bad,0\n")


@pytest.mark.parametrize(
    ("top", "header"),
    [
        ("Details,,Values,\nrun,seed,tense,depth", ("run", "seed", "tense", "depth")),
        ("Details,,Values\nrun,seed,tense,depth", ("run", "seed", "tense", "depth")),
        ("run,seed,Probes,\n,,tense,depth", ("run", "seed", "tense", "depth")),
        (",,Tense,Depth\nrun,seed,acc,acc", ("run", "seed", "Tense acc", "Depth acc")),
        ("Tense,,Depth,\nkind,f1,kind,f1", ("Tense kind", "Tense f1", "Depth kind", "Depth f1")),
    ],
)
def test_a_header_of_two_rows_gives_each_column_one_name(read, top, header):
    table = read(f"{top}\na,1,0.5,0.25\nb,2,0.75,0.125\n")
    assert (table.header, table.lines) == (header, [3, 4])
    assert "lines 1 and 2 were read as one header" in table.notes[0]


def test_names_of_groups_above_text_and_label_are_no_example(read):
    assert read("Details,Values\ntext,label\nso good,x\nso bad,y\n").texts("label") == ["x", "y"]


@pytest.mark.parametrize(
    "text",
    [
        "text,score\na,oops\nb,1\nc,2\n",
        "text,label\ntext,rare\nb,x\nc,x\n",
        "word,kind\nanswer,noun\nrun,verb\ncat,noun\n",
        "text,label,\na,rare,see me\nb,x,\nc,x,\n",
    ],
)
def test_an_odd_first_row_is_no_second_header(read, text):
    assert read(text).lines == [2, 3, 4]
