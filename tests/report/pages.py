"""A page as a tree, for tests that ask what a reader sees."""

from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

VOID = {"meta", "link", "img", "br"}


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


def text(element):
    return " ".join("".join(element.itertext()).split())


def section(page, name):
    return page.find(f".//section[@id='{name}']")


def section_names(page):
    return [element.get("id") for element in page.iter("section")]


def rows(element):
    return [[text(cell) for cell in row] for row in element.iter("tr")]


def findings(page):
    return [text(item).replace("\N{MINUS SIGN}", "-") for item in section(page, "findings").iter("li")]
