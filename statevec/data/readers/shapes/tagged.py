"""Sentences with a tag for each word: a column of words and a column of tags, as lists or spaced out."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from statevec.common.corpus import Tagged
from statevec.common.errors import InputError
from statevec.common.notes import listing, quote
from statevec.common.spans import OUTSIDE, is_span_tag, mark_spans
from statevec.data.readers.columns import KEYS, Columns, could_be_labels, given_keys, usable_columns
from statevec.data.readers.rows import Reading, Row, Tables, first
from statevec.data.readers.shapes.texts import with_public_labels
from statevec.data.readers.verdicts import BadRow
from statevec.data.tables.records import cell_list, json_cell
from statevec.data.tables.table import Table, fold
from statevec.study.kinds.reads import Shape
from statevec.study.sources import Source

WORD_COLUMNS = ("words", "tokens", "word", "token", "text", "sentence", "utterance")
TAG_COLUMNS = ("tags", "tag", "ner_tags", "ner", "labels", "label", "bio", "pos_tags", "pos", "upos")

_RANKS = {fold(name): rank for rank, name in enumerate(TAG_COLUMNS)}
_LOOSELY_SPELT = re.compile(r"o|[bieslum][-_].+", re.IGNORECASE)
_BEGINS_A_SPAN = re.compile(r"""(^|[\s"'])[BI]-\w""")
_SAMPLE = 500


def tagged_columns(table: Table, source: Source, wanted: Sequence[Shape]) -> Columns | None:
    """The columns of words and tags. None if the table is to be read in another shape."""
    is_asked = tuple(wanted) == ("tagged",)
    others = [key for key in given_keys(source) if key not in KEYS["tagged"]]
    if is_asked and others:
        raise InputError(f"`{others[0]}` does not go with tagging, which reads `text` and `tags`; remove it")
    if "tagged" not in wanted or others:
        return None
    free = usable_columns(table, source)
    named = {
        key: table.require(column, f"correct `{key}`")
        for key, column in (("text", source.text), ("tags", source.tags))
        if column
    }
    words = named.get("text") or next((c for c in map(table.find, WORD_COLUMNS) if c and c in free), None)
    tags = [column for column in reversed(free) if words and _lies_beside(table, column, words)]
    tags.sort(key=lambda column: _RANKS.get(fold(column), len(_RANKS)))
    tags = [named["tags"]] if "tags" in named and (is_asked or named["tags"] in tags) else tags
    if not (words and tags):
        if not is_asked:
            return None
        raise InputError(
            f"{table.source}: its columns, {listing(table.header)}, do not show sentences with a tag for "
            "each word; set `text` and `tags`, or give CoNLL columns with an empty line after each sentence"
        )
    if not (is_asked or _shows_tagging(table, words, tags, wanted, [c for c in free if c not in tags])):
        return None
    rivals = {"tags": tags[1:]} if tags[1:] else {}
    # Plain language modelling reads the words alone, so any of the columns of tags will do.
    return Columns("tagged", {"text": words, "tags": tags[0]}, rivals={} if wanted[-1] == "text" else rivals)


def read_tagged(tables: Tables, reading: Reading) -> dict[str, Sequence[Tagged]]:
    column, tables = reading.columns.named["tags"], with_public_labels(tables, reading, "tags")
    counts = Counter(
        tag for table in tables.values() for (cell,) in table.cells(column) for tag in cell_list(cell)
    )
    names = _names(counts, reading.source.tag_names, f"{first(tables).source}: the tags in {quote(column)}")
    spelt = {tag: _as_span_tag(name) for tag, name in names.items()}
    inside = {tag: count for tag, count in counts.items() if tag in spelt and spelt[tag] != OUTSIDE}
    prefixed = sum(count for tag, count in inside.items() if _LOOSELY_SPELT.fullmatch(names[tag]))
    # A few other tags among those of spans are slips, and must not turn the task into another.
    has_spans = 2 * prefixed > sum(inside.values()) or mark_spans(names.values())
    if not has_spans:
        spelt = names
        reading.notes.append(
            f"{first(tables).source}: tags such as {listing(sorted(names.values()), 3)} mark no spans, so "
            "they are scored by each word's accuracy alone (for span F1, write O, B-TYPE and I-TYPE)"
        )

    def tagged_of(row: Row, unread: set[str]) -> Tagged:
        words, tags = cell_list(row["text"]), cell_list(row["tags"])
        if not words:
            raise BadRow("no word")
        if len(words) != len(tags):
            raise BadRow("not one tag for each word", f"it has {len(words)} words and {len(tags)} tags")
        for tag in tags:
            if tag not in spelt:
                raise BadRow("a word without a known tag", f"{quote(tag)} is no tag")
            if has_spans and not is_span_tag(spelt[tag]):
                raise BadRow("a tag of another scheme", f"{quote(tag)} is not O, B-TYPE, I-TYPE or the like")
        return Tagged(words, tuple(spelt[tag] for tag in tags))

    return reading.examples(tables, tagged_of)


def _shows_tagging(
    table: Table, words: str, tags: Sequence[str], wanted: Sequence[Shape], rest: Sequence[str]
) -> bool:
    """Whether a table is of tagged sentences where no task says so. With an intent, they are utterances."""
    is_listed = isinstance(json_cell(table.rows[0][table.header.index(words)]), list)
    if wanted[-1] == "text":
        return is_listed
    has_intent = table.find("intent") or could_be_labels(table, [each for each in rest if each != words])
    if has_intent and any(fold(each) in ("tags", "bio", "slots", "slottags") for each in tags):
        return False
    if is_listed:
        return not has_intent or any(fold(each) in map(fold, TAG_COLUMNS) for each in tags)
    # A short text may have as many labels or keywords as words by chance, so plain tags show nothing here.
    rows = table.take(range(min(len(table), _SAMPLE))).cells(*tags)
    return not has_intent and any(_BEGINS_A_SPAN.search(cell) for row in rows for cell in row)


def _lies_beside(table: Table, column: str, words: str) -> bool:
    """Whether a column has one value for each word in most rows, and is more than the words' numbers."""
    if column == words or column == "index":
        return False
    places = table.header.index(words), table.header.index(column)
    rows = [[cell_list(row[place]) for place in places] for row in table.sample(_SAMPLE)]
    several = [(said, values) for said, values in rows if len(said) > 1]
    return 2 * sum(len(said) == len(values) and said != values for said, values in several) > len(several)


def _names(counts: Mapping[str, int], given: Sequence[str], what: str) -> dict[str, str]:
    """The name of each tag that has one. Numbers alone do not tell where a span begins."""
    tags = [tag for tag in counts if tag.strip()]
    are_numbers = bool(tags) and all(re.fullmatch(r"-?\d+", tag) for tag in tags)
    if are_numbers and not given:
        raise InputError(
            f"{what} are numbers, which do not say where a span begins or which is outside; name them in "
            "their order from 0, as `tag_names: [O, B-PER, I-PER]`"
        )
    if given and not are_numbers:
        raise InputError(f"{what} have names already; remove `tag_names`")
    if given:
        return {str(number): name for number, name in enumerate(given) if str(number) in counts}
    return {tag: tag.strip() for tag in tags}


def _as_span_tag(tag: str) -> str:
    """`b_person` as `B-person`, and `o` as `O`. Any other tag stays as it is."""
    return f"{tag[0].upper()}-{tag[2:]}".removesuffix("-") if _LOOSELY_SPELT.fullmatch(tag) else tag
