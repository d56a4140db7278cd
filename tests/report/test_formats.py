import csv
import io
import json
import re
from html.parser import HTMLParser

import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from statevec import effects, states
from statevec.common.notes import visible
from statevec.report.formats import format_table, latex, markdown
from tests.analysis.studies import quiet, sets, table
from tests.forms import save

pytestmark = quiet

NAMES = ["<script>", "=SUM(A1)", "a_b & 50%", "x|y", "../x", "[bold]x[/]", "@a", "-a", "**x**", "a\\"]
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def named(name):
    """A model, a dataset and a probe, all with one name."""
    frame = table(["none", name], **{name: lambda held: 50 + 9 * len(held)})
    return frame.with_columns(model=pl.lit(name))


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(MARKDOWN.render(text))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts += filter(None, [data.strip()])


def test_a_table_has_a_probe_to_a_column_and_a_grid_for_each_unit():
    text = "datasets,seed,Tense,val_loss\nnone,,50,3\na,1,55.9,2.99\na,2,56.1,2.97\n"
    found = effects(pl.read_csv(text.encode()), method="default")
    # Both differences have a standard error of a tenth and a hundredth, and t(1) is 12.706.
    assert format_table(found).split("\n\n") == [
        "reference average\ndatasets     Tense\n--------  --------\na         +6.00*\n          ±1.27",
        "reference average, loss, lower is better\n"
        "datasets  val_loss\n--------  --------\na           -0.020\n            ±0.127\n",
    ]


def test_a_narrow_window_continues_the_table_below(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    probes = {f"Probe{number}": len for number in range(9)}
    lines = format_table(effects(table(sets("ab", 1), **probes))).splitlines()
    assert max(map(len, lines)) <= 40
    assert re.findall(r"Probe\d", " ".join(lines)) == list(probes)


def test_a_continued_table_has_no_row_without_a_number(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    text = "datasets,First,Second\nnone,1,2\nonly,3,\n"
    blocks = format_table(states(pl.read_csv(text.encode()))).split("\n\n")
    assert [("First" in block, "only" in block) for block in blocks[:2]] == [(True, True), (False, False)]


def test_a_table_in_a_file_is_no_wider_than_160_and_loses_no_probe_or_name():
    names = ["+".join(f"{word}{number}" for number in range(30)) for word in ("first", "second")]
    probes = {f"Probe{number}": len for number in range(60)}
    text = format_table(states(table(["none", *names], **probes)))
    assert max(map(len, text.splitlines())) <= 160
    assert re.findall(r"Probe\d+", text) == list(probes)
    assert set(re.findall(r"(?:first|second)\d+", text)) == set("+".join(names).split("+"))


def test_csv_and_json_are_long_and_unrounded():
    found = effects(table(sets("ab", 2), P=len, Q=len))
    assert json.loads(format_table(found, "json")) == found.to_dicts()
    rows = list(csv.DictReader(io.StringIO(format_table(found, "csv"))))
    assert [float(row["estimate"]) for row in rows] == found["estimate"].to_list()
    assert json.loads(format_table(found.clear(), "json")) == []


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_no_formula_in_a_spreadsheet_and_comes_back_whole(tmp_path, name):
    text = format_table(states(named(name)), "csv")
    assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(io.StringIO(text)) for cell in row)
    again = effects(save(tmp_path / "states.csv", text))
    assert again.select("model", "datasets", "probe").rows() == [(name, name, name)]


def test_a_sign_is_no_formula():
    assert format_table(pl.DataFrame({"sign": ["+", "-"]}), "csv") == "sign\n+\n-\n"


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text_in_markdown_and_the_terminal(name):
    found = effects(named(name))
    page = Page(format_table(found, "markdown"))
    assert page.tags == {"p", "table", "thead", "tbody", "tr", "th", "td"}
    assert page.texts[:4] == [f"{name}, reference average", "datasets", name, name]
    assert format_table(found).count(name) == 3


@given(st.text("\\`*_[]()<>|~$#!@&;:/-+=. 1aw\n", min_size=1).map(str.strip).filter(bool))
@example("-")
@example("1.")
def test_any_text_stays_text_in_markdown(text):
    page = Page(markdown.escape(text))
    assert (page.tags, page.texts) == ({"p"}, [visible(text)])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("<script>", r"\textless{}script\textgreater{}"),
        ("a_b & 50%", r"a\_b \& 50\%"),
        ("x|y", r"x\textbar{}y"),
        (r"\input{../x}", r"\textbackslash{}input\{../x\}"),
        ("[a]--$#", r"{[}a{]}-{}-\$\#"),
        ("^^5c", r"\textasciicircum{}\textasciicircum{}5c"),
    ],
)
def test_a_name_stays_text_in_latex(name, expected):
    assert latex.escape(name) == expected
    assert format_table(effects(named(name)), "latex").count(expected) == 3


@pytest.mark.parametrize("format_name", ["table", "markdown", "latex", "json"])
def test_control_characters_reach_no_terminal(format_name):
    text = format_table(effects(named("a\x1b[2J\rb\u202ec")), format_name)
    assert not set(text) & {"\x1b", "\r", "\u202e"}
