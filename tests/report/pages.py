"""A page as a tree, for tests that ask what a reader sees."""

from html.parser import HTMLParser
from unittest.mock import patch
from xml.etree.ElementTree import TreeBuilder

from statevec.report.figures.output import composed, inline_svgs, plotting
from statevec.report.page import render_report

VOID = {"meta", "link", "img", "br", "wbr"}


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()
        self.tree.start("document", {})

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, dict(attributes))
        if tag in VOID:
            self.tree.end(tag)

    def handle_endtag(self, tag):
        if tag not in VOID:
            assert self.tree.end(tag).tag == tag

    def handle_data(self, data):
        self.tree.data(data)


def parse(html):
    parser = _Parser()
    parser.feed(html)
    return parser.tree.end("document")


def painting(*kinds):
    """A context in which a page paints only these kinds of figure, since painting takes most of its time."""

    def svgs(figure, salt):
        return inline_svgs(figure, salt) if figure.kind in kinds else []

    return patch("statevec.report.page.inline_svgs", svgs)


def page_of(results, painted=(), **options):
    with painting(*painted):
        return parse(render_report(results, **options))


def drawn(figure):
    with plotting():
        return composed(figure)


def words(artist):
    return [each.get_text().replace("\N{MINUS SIGN}", "-") for each in artist.texts]


def text(element):
    return " ".join("".join(element.itertext()).split())


def section(page, name):
    return page.find(f".//section[@id='{name}']")


def section_names(page):
    return [element.get("id") for element in page.iter("section")]


def rows(element):
    return [[text(cell) for cell in row] for row in element.iter("tr")]


def findings(page):
    """The lines of the decision."""
    return [text(item) for item in section(page, "decision").iter("li")]
