"""A dataset's own sentences as a treebank, by a spaCy parser. The trees are model-labelled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from statevec.common.corpus import SPLITS, Corpus, Example, Tree, Utterance
from statevec.common.errors import InputError
from statevec.common.notes import listing
from statevec.common.output_files import written_whole
from statevec.data.content import texts
from statevec.data.readers.paths import TREEBANK
from statevec.data.readers.treebank import MAX_WORDS, format_tree

_CREDIT = "# trees = model-labelled by"


@dataclass(frozen=True)
class Parsed:
    files: dict[Path, int]
    """Each file written, with its number of sentences."""
    parser: str


def write_treebank(corpus: Corpus[Any], folder: Path, parser: str) -> Parsed:
    """Save parsed sentences as CoNLL-U.

    A file for each split. A folder that holds anything but an earlier parse is refused.
    """
    files = {folder / f"{split}{TREEBANK}": split for split in SPLITS}
    _check_folder(folder, list(files))
    nlp = _load(parser)
    name = f"spaCy's {nlp.meta['lang']}_{nlp.meta['name']} {nlp.meta['version']}"
    trees = {
        file: parse(nlp, corpus.splits[split]) for file, split in files.items() if split in corpus.splits
    }
    with written_whole(*trees) as drafts:
        for draft, each in zip(drafts, trees.values(), strict=True):
            draft.write_text(f"{_CREDIT} {name}\n{''.join(map(format_tree, each))}", encoding="utf-8")
    for file in files.keys() - trees.keys():
        file.unlink(missing_ok=True)
    return Parsed({file: len(each) for file, each in trees.items()}, name)


def parse(nlp: Any, examples: Sequence[Example]) -> list[Tree]:
    """The trees of a dataset's sentences.

    An utterance keeps its words and is one sentence. Other text is divided as the parser sees fit.
    """
    return [_tree(sentence) for doc in nlp.pipe(_documents(nlp, examples)) for sentence in doc.sents]


def _documents(nlp: Any, examples: Sequence[Example]) -> Iterator[Any]:
    from spacy.tokens import Doc

    for example in examples:
        if isinstance(example, Utterance):
            words = [" ".join(word.split()) or "_" for word in example.words]
            yield Doc(nlp.vocab, words=words, sent_starts=[True] + [False] * (len(words) - 1))
        else:
            # spaCy would make a word of a second space, a tab or a line break.
            yield from (nlp.make_doc(" ".join(text.split())) for text in texts(example) if text.strip())


def _tree(sentence: Any) -> Tree:
    if len(sentence) > MAX_WORDS:
        raise InputError(
            f"the sentence that begins {sentence.text[:40]!r} has over {MAX_WORDS:,} words; split it"
        )
    return Tree(
        tuple(word.text for word in sentence),
        tuple(word.pos_ or "X" for word in sentence),
        tuple(word.tag_ or "_" for word in sentence),
        tuple(0 if word.head.i == word.i else word.head.i - sentence.start + 1 for word in sentence),
        tuple(word.dep_.lower() for word in sentence),
    )


def _load(parser: str) -> Any:
    try:
        import spacy
    except ImportError:
        raise InputError("parsing needs spaCy; install the `parse` extra") from None
    try:
        nlp = spacy.load(parser, exclude=["ner", "lemmatizer"])
    except OSError:
        raise InputError(
            f"the spaCy pipeline {parser!r} is not installed; run `python -m spacy download {parser}`, "
            "or give --parser its folder"
        ) from None
    if "parser" not in nlp.pipe_names:
        raise InputError(f"the spaCy pipeline {parser!r} has no parser; give --parser one that has")
    return nlp


def _check_folder(folder: Path, ours: Sequence[Path]) -> None:
    def is_ours(file: Path) -> bool:
        return file in ours and file.is_file() and file.read_bytes().startswith(_CREDIT.encode())

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give --out a folder")
    if others := [file.name for file in sorted(folder.glob("[!.]*")) if not is_ours(file)]:
        raise InputError(f"{folder} already holds {listing(others, 3)}; give --out a new or empty folder")
