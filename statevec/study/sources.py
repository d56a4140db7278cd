"""Where the examples of a dataset or a probe come from, and how to read them."""

from statevec.study.settings import Settings


class Source(Settings):
    """Exactly one of `builtin`, `path` and `hub`, with what is needed to read it.

    None of these fields is part of a key: the examples that they lead to are.
    """

    builtin: str | None = None
    """A name from the catalogue, such as `glue/cola`."""
    path: str | dict[str, str] | None = None
    """A file or folder, or one file for each split; relative to the study file."""
    hub: str | None = None
    """The id of a Hugging Face dataset."""
    subset: str | None = None
    """The hub dataset's configuration."""
    revision: str | None = None
    """A branch, tag or commit of the hub dataset."""
    text: str | None = None
    """The column of the text."""
    pair: str | None = None
    """The column of the second text of a pair."""
    label: str | None = None
    """The column of the label."""
    split: str | None = None
    """The column that says which split a row belongs to."""
    where: dict[str, str | list[str]] = {}
    """Keep only the rows with these values in these columns."""
    encoding: str = "utf-8"
    """The encoding of a text file."""
