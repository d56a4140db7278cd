import re
import shutil
import subprocess
import threading
from collections import Counter
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from xml.etree import ElementTree

import pytest

from statevec.report.page import render_report
from tests.report import studies
from tests.report.browser import Browser
from tests.report.pages import parse, section, text

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::statevec.common.notes.AnalysisNote")]

DESKTOP, PHONE = 1200, 390
PROBES = ["Length", "Depth", "TopConst", "BigramShift", "Tense", "SubjNumber", "ObjNumber", "OddManOut"]
TWENTY = [f"set{number}" for number in range(18)] + ["amazon_reviews_multilingual_en", "W" * 60]
RESULTS = {
    "nine probes": lambda path: studies.noisy(path / "t.csv", [*"abcd"], [*PROBES, "CoordinationInversion"]),
    "twenty datasets": lambda path: studies.noisy(path / "t.csv", TWENTY, PROBES[:1]),
    "odd names": lambda path: studies.noisy(path / "t.csv", studies.ODD_NAMES[:3], studies.ODD_NAMES[3:]),
    "curves": lambda path: studies.folder(
        path, studies.trajectory, variants=studies.SIZES, steps=("epoch:1", "epoch:5", "final")
    ),
    "amounts": studies.amounts_of_math,
    "replay": studies.replay_of_chat,
    "orders": studies.in_both_orders,
    "decodability, and a failed run": lambda path: studies.folder(
        path, studies.with_decodability, datasets=("a", "b"), failed=["a+b"]
    ),
    "all failed": lambda path: studies.folder(path, studies.trajectory, failed=["none", "leyzer"]),
    "search": studies.searched,
    "withheld": studies.with_answers_cut_off,
    "slices": studies.sliced,
}
OPENINGS = {
    "search": [r"Train chat@\d+\+maths@\d+\."],
    "withheld": [
        r"On Sums, 40% of chat\+maths's answers were cut off.* Raise that probe's max_new_tokens, .*",
        r"No decision: .*",
    ],
    "slices": [r"Train chat\+mix/flan\."],
}
IN_FIGURES = {
    "search": {"best so far", "under new seeds", "the aim's limit", "Sums", "Piqa", "runs"},
    "withheld": {"code", "maths", "Piqa"},
    "slices": {"mix/flan", "mix/personahub_math", "Exam", "Exam/law", "Exam/anatomy"},
}
USE_EVERY_CONTROL = """
for (const button of document.querySelectorAll("button[aria-pressed]")) button.click();
for (const select of document.querySelectorAll("select")) {
  for (const option of [...select.options].filter((one) => !one.disabled).slice(-4)) {
    option.selected = true;
    select.dispatchEvent(new Event("change", { bubbles: true }));
  }
}
[...document.querySelectorAll(".gallery")].map((one) =>
  [...one.querySelectorAll("figure")].filter((figure) => figure.checkVisibility()).length)
"""
UNFOLD = """
document.querySelectorAll(".unchosen").forEach((figure) => figure.classList.remove("unchosen"));
document.querySelectorAll("details").forEach((fold) => (fold.open = true));
"""
TEXT_OUT_OF_PLACE = """
[...document.querySelectorAll("svg")].flatMap((svg) => {
  const frame = svg.getBoundingClientRect();
  const texts = [...svg.querySelectorAll("text")].filter((text) => text.textContent);
  const boxes = texts.map((text) => text.getBoundingClientRect());
  const level = texts.map((text) => !text.getAttribute("transform")?.includes("rotate"));
  const meet = (a, b) =>
    a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
  const cut = (a) =>
    Math.max(frame.left - a.left, a.right - frame.right, frame.top - a.top, a.bottom - frame.bottom) > 1;
  const bad = (a, i) => cut(a) || (level[i] && boxes.some((b, j) => j < i && level[j] && meet(a, b)));
  const name = svg.parentNode.ariaLabel;
  return texts.filter((_, i) => bad(boxes[i], i)).map((text) => `${name}: ${text.textContent}`);
})
"""
BEYOND_THE_SCREEN = """
[...document.querySelectorAll("body :not(svg *, option)")].filter((node) => {
  const box = node.getBoundingClientRect();
  const spills = !node.matches("select") && node.clientWidth && node.scrollWidth > node.clientWidth + 1;
  return box.left < 0 || box.right > document.documentElement.clientWidth || spills;
}).map((node) => node.outerHTML.slice(0, 80))
"""
TOO_SMALL_TO_READ = """
[...document.querySelectorAll("figure")].filter((figure) => {
  const shrunk = (svg) => svg.checkVisibility() && svg.clientWidth < 0.7 * svg.width.baseVal.value;
  return [...figure.querySelectorAll("svg")].some(shrunk) && !figure.querySelector("td")?.checkVisibility();
}).map((figure) => figure.dataset.file)
"""
CELLS_WITHOUT_A_HEADING = """
[...document.querySelectorAll("td:not(:empty)")].filter((cell) => {
  const head = cell.closest("table").tHead.rows[0].cells[cell.cellIndex];
  const name = JSON.stringify(head.firstChild.data.trim()).slice(1, -1);
  return !head.checkVisibility() && !getComputedStyle(cell, "::before").content.includes(name);
}).length
"""
OPENING_ON_THE_FIRST_SCREEN = """
[...document.querySelectorAll("#decision :is(.alert, .headline)")].filter((line) =>
  line.checkVisibility() && line.getBoundingClientRect().bottom <= innerHeight).map((line) => line.innerText)
"""
BROKEN_WORDS = """
[...document.querySelectorAll("#decision :is(p, strong, span), th")].flatMap((element) =>
  [...element.childNodes].filter((node) => node.data).flatMap((node) =>
    [...node.data.matchAll(/[\\w@]+/g)].filter((word) => {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      return range.getClientRects().length > 1;
    }).map((word) => word[0])))
"""
# Each text's size in pixels, but for those of a figure whose numbers stand open below it.
FIGURE_TEXTS = """
[...document.querySelectorAll("figure text")].filter((text) => text.checkVisibility()).map((text) => {
  const svg = text.ownerSVGElement;
  const size = parseFloat(getComputedStyle(text).fontSize) * svg.clientWidth / svg.viewBox.baseVal.width;
  return [text.textContent, svg.closest("figure").querySelector("details[open]") ? null : size];
})
"""
VISIBLE_CELLS = """
[...document.querySelectorAll("td")].flatMap((cell, index) => (cell.checkVisibility() ? [index] : []))
"""
SAVED = """new Promise((done) => {
  HTMLAnchorElement.prototype.click = function () { done([this.download, decodeURIComponent(this.href)]); };
  document.querySelector("%s .save").click();
})"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium")
    if not program:
        pytest.skip("needs `chromium` on the PATH, as Debian's package of that name gives")
    started = Browser.start(program, tmp_path_factory.mktemp("profile"))
    yield started
    started.stop()


@pytest.fixture(scope="module")
def report_of(tmp_path_factory):
    @cache
    def written(name):
        path = tmp_path_factory.mktemp("page") / "report.html"
        path.write_text(render_report(RESULTS[name](tmp_path_factory.mktemp("results"))), "utf-8")
        return path

    return written


@pytest.fixture(scope="module", params=RESULTS)
def report(request, report_of):
    return report_of(request.param)


def show(browser, path, html=None, width=DESKTOP):
    if html:
        path.write_text(html, encoding="utf-8")
    browser.resize(width)
    browser.open(path)


def squeezed(words):
    return "".join(words.split())


def test_the_report_works_offline_and_no_label_is_cut_or_covered(browser, report):
    show(browser, report)
    assert browser.evaluate("document.querySelector('main h2').textContent") == "Decision"
    assert set(browser.evaluate(USE_EVERY_CONTROL)) <= {1}
    assert browser.evaluate(UNFOLD + TEXT_OUT_OF_PLACE) == []
    assert browser.evaluate(BEYOND_THE_SCREEN) == []
    assert (browser.errors, browser.requests) == ([], [])


def test_nothing_is_cut_on_a_phone_and_each_cell_names_its_column(browser, report):
    show(browser, report, width=PHONE)
    assert browser.evaluate(TOO_SMALL_TO_READ) == []
    assert browser.evaluate(UNFOLD + BEYOND_THE_SCREEN) == []
    assert browser.evaluate(CELLS_WITHOUT_A_HEADING) == 0


def read_pdf(pdf, *flags):
    if not shutil.which("pdftotext"):
        pytest.skip("needs `pdftotext`, which Debian's poppler-utils gives")
    # Text beyond the edge of the paper is not read.
    command = ["pdftotext", *flags, "-x", "0", "-y", "0", "-W", "596", "-H", "842", "-", "-"]
    return subprocess.run(command, input=pdf, capture_output=True, check=True).stdout.decode()


def not_on_paper(browser, report):
    """The texts of the file that its printed PDF has too seldom."""
    printed = squeezed(read_pdf(browser.printed(), "-raw"))
    page = parse(report.read_text(encoding="utf-8"))
    elements = [each for tag in ("li", "figcaption", "th", "td", "dd", "h2", "h3") for each in page.iter(tag)]
    elements += page.findall(".//div[@class='gallery']//text") + page.findall(".//section//p")
    wanted = Counter(squeezed(text(element)) for element in elements)
    return [words for words, times in wanted.items() if printed.count(words) < times]


def test_paper_has_every_finding_figure_and_cell(browser, report):
    show(browser, report)
    folds = "[...document.querySelectorAll('details')].filter((fold) => fold.open).length"
    assert browser.evaluate(folds) == 0
    assert not_on_paper(browser, report) == []
    assert browser.evaluate(folds) == 0


@pytest.mark.parametrize("name", OPENINGS)
def test_a_phone_opens_on_the_verdict_or_its_doubt_and_all_can_be_read(browser, report_of, name):
    show(browser, report_of(name), width=PHONE)
    opening = browser.evaluate(OPENING_ON_THE_FIRST_SCREEN)
    assert re.fullmatch("\n".join(OPENINGS[name]), "\n".join(opening))
    texts = browser.evaluate(FIGURE_TEXTS)
    assert {words for words, _ in texts} >= IN_FIGURES[name]
    assert min(size for _, size in texts if size is not None) >= 8
    assert browser.evaluate(UNFOLD + BROKEN_WORDS) == []


@pytest.mark.parametrize("name", OPENINGS)
def test_the_first_sheet_has_the_whole_decision_and_no_heading_leaves_its_figure(browser, report_of, name):
    show(browser, report_of(name))
    pdf, page = browser.printed(), parse(report_of(name).read_text(encoding="utf-8"))
    sheets = [squeezed(sheet) for sheet in read_pdf(pdf, "-raw").split("\f")]
    assert squeezed(text(section(page, "decision"))) in sheets[0]
    for part in page.findall(".//figure/../.."):
        start = squeezed("".join(text(part.find(tag)) for tag in ("h2", "p", ".//figcaption")))
        labels = [squeezed(text(label)) for label in part.find(".//figure").iter("text")]
        rest = next((sheet.partition(start)[2] for sheet in sheets if start in sheet), "")
        assert [label for label in labels if label not in rest] == [], part.get("id")
    # A word may be turned, so its longer side counts. Type of 6 points is over 6.5 high in any usual font.
    words = ElementTree.fromstring(read_pdf(pdf, "-bbox")).iterfind(".//{*}word")
    sides = ([float(w.get(f"{axis}Max")) - float(w.get(f"{axis}Min")) for axis in "xy"] for w in words)
    assert min(map(max, sides)) >= 6.5


def test_a_table_that_scrolls_and_a_hidden_figure_would_be_noticed(browser, tmp_path):
    faults = "table { display: block; overflow: auto } th { min-width: 400px } .unchosen { display: none }"
    page = render_report(studies.planted(tmp_path / "t.csv")).replace("</style>", f"{faults}</style>")
    show(browser, tmp_path / "report.html", page)
    lost = not_on_paper(browser, tmp_path / "report.html")
    assert "Addingrtetoeachstate" in lost and "wikilosslowerisbetter" in lost
    browser.resize(PHONE)
    assert browser.evaluate(UNFOLD + BEYOND_THE_SCREEN)


def test_the_keyboard_reaches_every_cell_and_no_number_is_in_a_tooltip(browser, report):
    show(browser, report)
    cells = browser.evaluate("document.querySelectorAll('td').length")
    seen = set(browser.evaluate(VISIBLE_CELLS))
    focused = """(() => {
      const node = document.activeElement;
      if (node.matches("button[aria-pressed]")) return "button";
      if (node.matches(".gallery select")) return node.options.length;
      return node.matches("details:not([open]) > summary") ? "fold" : node.matches("body") ? "end" : "";
    })()"""

    def unfold_the_figure():
        """From a gallery's control on to its figure's fold, and back."""
        steps = 0
        while browser.evaluate(focused) != "fold" and steps < 15:
            browser.press("Tab")
            steps += 1
        browser.press("Enter")
        seen.update(browser.evaluate(VISIBLE_CELLS))
        for _ in range(steps):
            browser.press("Tab", shift=True)

    for _ in range(200):
        browser.press("Tab")
        if (control := browser.evaluate(focused)) == "end":
            break
        if control in ("button", "fold"):
            browser.press("Enter")
            seen.update(browser.evaluate(VISIBLE_CELLS))
        if control == "button":
            unfold_the_figure()
        for _ in range(control if isinstance(control, int) else 0):
            unfold_the_figure()
            browser.press("ArrowDown")
    assert len(seen) == cells
    assert browser.evaluate("document.querySelectorAll('main title, main [title]').length") == 0


def test_the_browser_does_notice_errors_and_requests(browser, tmp_path):
    class Empty(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Empty) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/dot.png"
        faults = f"<img src='{url}'><script>console.error('logged'); thrown()</script>"
        show(browser, tmp_path / "faulty.html", faults)
        errors, requests = " ".join(browser.errors), browser.requests
        # The report's own policy stops both faults, and that too must be seen.
        report = render_report(studies.planted(tmp_path / "t.csv"))
        show(browser, tmp_path / "report.html", report.replace("</main>", f"</main>{faults}"))
        server.shutdown()
    assert requests == [url]
    assert "logged" in errors and "thrown is not defined" in errors
    assert sum("Content Security Policy" in error for error in browser.errors) == 2


def test_a_saved_figure_is_the_one_shown_and_says_what_it_is(browser, tmp_path):
    results = studies.noisy(tmp_path / "t.csv", ["a", "b", "c", "../x"], ["P"])
    show(browser, tmp_path / "report.html", render_report(results), PHONE)
    browser.evaluate("document.querySelectorAll('#interactions button')[1].click()")
    name, content = browser.evaluate(SAVED % "#interactions")
    assert name == "interactions-less-the-mean-of-all-pairs.svg"
    words = list(ElementTree.fromstring(content.partition(",")[2]).itertext())
    assert words[0] == "Interactions, each less the mean interaction of all pairs"
    assert "a:../x" in words
