import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from xml.etree import ElementTree

import pytest

from statevec.report.page import render_report
from tests.report import studies
from tests.report.browser import Browser

pytestmark = pytest.mark.slow

PROBES = ["Length", "Depth", "TopConst", "BigramShift", "Tense", "SubjNumber", "CoordinationInversion"]
TWENTY = [f"set{number}" for number in range(18)] + ["amazon_reviews_multilingual_en", "W" * 60]
RESULTS = {
    "two datasets": lambda path: studies.planted(path / "t.csv"),
    "twenty datasets": lambda path: studies.noisy(path / "t.csv", TWENTY, PROBES),
    "odd names": lambda path: studies.odd(path / "t.csv"),
    "curves": lambda path: studies.folder(
        path / "run", studies.trajectory, variants=studies.SIZES, steps=("epoch:1", "epoch:5", "final")
    ),
    "all failed": lambda path: studies.folder(path / "run", studies.trajectory, failed=["none", "leyzer"]),
}
USE_EVERY_CONTROL = """
for (const button of document.querySelectorAll("button[aria-pressed]")) button.click();
for (const select of document.querySelectorAll("select")) {
  for (const option of [...select.options].filter((one) => !one.disabled).slice(-4)) {
    option.selected = true;
    select.dispatchEvent(new Event("change", { bubbles: true }));
  }
}
[...document.querySelectorAll(".gallery")].map((one) => one.querySelectorAll("figure:not([hidden])").length)
"""
TEXT_OUT_OF_PLACE = """
document.querySelectorAll("figure").forEach((figure) => (figure.hidden = false));
[...document.querySelectorAll("svg")].flatMap((svg) => {
  const frame = svg.getBoundingClientRect();
  const texts = [...svg.querySelectorAll("text")].filter((text) => text.textContent);
  const boxes = texts.map((text) => text.getBoundingClientRect());
  const level = texts.map((text) => !text.hasAttribute("transform"));
  const meet = (a, b) =>
    a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
  const cut = (a) =>
    Math.max(frame.left - a.left, a.right - frame.right, frame.top - a.top, a.bottom - frame.bottom) > 1;
  const bad = (a, i) => cut(a) || (level[i] && boxes.some((b, j) => j < i && level[j] && meet(a, b)));
  return texts.filter((_, i) => bad(boxes[i], i)).map((text) => `${svg.ariaLabel}: ${text.textContent}`);
})
"""
PLANES = (
    "[...document.querySelectorAll('.plane svg')].map((svg) => new XMLSerializer().serializeToString(svg))"
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium")
    if not program:
        pytest.skip("needs `chromium` on the PATH, as Debian's package of that name gives")
    started = Browser.start(program, tmp_path_factory.mktemp("profile"))
    yield started
    started.stop()


def show(browser, path, html):
    path.write_text(html, encoding="utf-8")
    browser.open(path)


@pytest.mark.parametrize("name", RESULTS)
def test_the_report_works_offline_and_no_label_is_cut_or_covered(browser, tmp_path, name):
    show(browser, tmp_path / "report.html", render_report(RESULTS[name](tmp_path)))
    assert browser.evaluate("document.querySelector('main h2').textContent") == "Decision"
    shown = browser.evaluate(USE_EVERY_CONTROL)
    assert set(shown) == (set() if name == "all failed" else {1})
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert browser.evaluate(TEXT_OUT_OF_PLACE) == []
    assert (browser.errors, browser.requests) == ([], [])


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


def shapes(svg):
    for element in ElementTree.fromstring(svg):
        places = " ".join(element.get(name, "") for name in ("points", "cx", "cy", "x", "y"))
        looks = element.tag, element.get("fill"), element.get("stroke"), element.text
        yield looks, pytest.approx([float(n) for n in re.findall(r"[-\d.]+", places)], abs=0.11)


def test_choosing_two_probes_draws_what_the_command_would(browser, tmp_path):
    path = studies.noisy(tmp_path / "t.csv", ["a", "b", "c"], ["P", "Q", "R", "S"])
    show(browser, tmp_path / "asked.html", render_report(path, probes=["S", "P"]))
    expected = browser.evaluate(PLANES)
    chosen = browser.evaluate("[...document.querySelectorAll('.plane select')].map((s) => s.selectedIndex)")
    show(browser, tmp_path / "other.html", render_report(path, probes=["Q", "R"]))
    assert browser.evaluate(PLANES) != expected
    browser.evaluate(f"""document.querySelectorAll(".plane select").forEach((select, index) => {{
      select.selectedIndex = {chosen}[index];
      select.dispatchEvent(new Event("change", {{ bubbles: true }}));
    }})""")
    assert len(expected) == 2
    for drawn, wanted in zip(browser.evaluate(PLANES), expected, strict=True):
        assert [(looks, at.expected) for looks, at in shapes(drawn)] == list(shapes(wanted))


def test_save_svg_offers_the_figure_that_is_shown(browser, tmp_path):
    show(
        browser,
        tmp_path / "report.html",
        render_report(studies.planted(tmp_path / "t.csv", names=("a", "../x"))),
    )
    name, content = browser.evaluate("""new Promise((done) => {
      HTMLAnchorElement.prototype.click = function () {
        done([this.download, decodeURIComponent(this.href)]);
      };
      document.querySelectorAll("#references button")[1].click();
      document.querySelector("#references .save").click();
    })""")
    assert name == "references-x.svg"
    assert "Adding ../x" in "".join(ElementTree.fromstring(content.partition(",")[2]).itertext())
