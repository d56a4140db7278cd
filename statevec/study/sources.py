"""Where the examples of a dataset or a probe come from, and how to read them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from statevec.study.settings import Count, Settings, as_list

MAX_SLICES = 100
Text = Annotated[str, Field(pattern=r"\S")]


class Clusters(Settings):
    """Slices by topic, where no column says what a row is about."""

    clusters: Annotated[Count, Field(ge=2, le=MAX_SLICES)]
    """How many topics to find."""


class Layout(Settings):
    """What settles how a file is read, where the file itself leaves it open."""

    encoding: str = "utf-8"
    """The encoding of a text file, such as `cp1252` or `utf-16`."""
    separator: Annotated[str, Field(pattern=r'^[^"\r\n]$')] | None = None
    """The character between fields, or `tab`. By default a comma, a semicolon or a tab, as the file shows."""
    quoting: bool | None = None
    """Whether double quotes enclose fields. If false, they are plain text and every line is a row."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. The other of the two may group thousands."""
    sheet: str | None = None
    """The name of the worksheet."""
    header_row: Count | None = None
    """The line of the column names, from 1. By default the first that is no title."""
    columns: tuple[str, ...] | None = None
    """Names for the columns of a file that has no header."""
    _most_rows: int | None = None

    @property
    def most_rows(self) -> int | None:
        """How many rows of a file to read, where a look at its start is enough. No study sets this."""
        return self._most_rows

    def with_most_rows(self, rows: int | None) -> Self:
        limited = self.model_copy()
        limited._most_rows = rows
        return limited

    @field_validator("separator", mode="before")
    @classmethod
    def _spell_tab(cls, value: object) -> object:
        return "\t" if value in ("tab", "\\t") else value

    @model_validator(mode="after")
    def _one_header(self) -> Self:
        if self.columns and self.header_row:
            raise ValueError("`columns` is for a file without a header, so leave out `header_row`")
        return self


class Source(Layout):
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
    """The column of the second text of a pair, or of an input that goes after the prompt."""
    label: str | None = None
    """The column of the label: a class, a number, an intent, the right choice, or KTO's true or false."""
    tags: str | None = None
    """The column of tags, one for each word, or of the text with its slots as `[slot : value]`."""
    tag_names: tuple[str, ...] = ()
    """For tagging, the names of tags that are given as numbers, in their order from 0."""
    messages: str | None = None
    """The column of a conversation: a list of turns, each with `role` and `content`."""
    prompt: str | None = None
    """The column of the prompt."""
    completion: str | None = None
    """The column of the answer to the prompt."""
    chosen: str | None = None
    """The column of a preference pair's better answer."""
    rejected: str | None = None
    """The column of a preference pair's worse answer."""
    context: str | None = None
    """The column of a text that goes before the prompt."""
    system: str | None = None
    """The column of the system prompt."""
    history: str | None = None
    """The column of the turns before the prompt: a conversation, or pairs of a question and its answer."""
    reasoning: str | None = None
    """The column of the reasoning that leads to the last answer."""
    tools: str | None = None
    """The column that lists the functions which the assistant may call."""
    chat_template_kwargs: str | None = None
    """The column of further arguments to the chat template."""
    good: str | None = None
    """The column of a minimal pair's acceptable sentence."""
    bad: str | None = None
    """The column of a minimal pair's unacceptable sentence."""
    choices: str | tuple[str, ...] | None = None
    """The column that lists a question's choices, or one column for each choice."""
    answer_as: Literal["from_0", "from_1", "letter", "text"] | None = None
    """How `label` names the right choice. By default the one way that fits every row."""
    split: str | None = None
    """The column that says which split a row belongs to."""
    hold_out: Count | None = None
    """How many rows of a dataset's whole file are held out, if it has no splits. By default a tenth."""
    where: dict[str, str | list[str]] | Text = Field(default_factory=dict)
    """Keep only the rows with these values in these columns, or that meet a condition in SQL."""
    slices: Text | Clusters | None = None
    """A dataset, or a probe's further score, for each value of this column or for each cluster of topics."""
    slice: str | None = None
    """The one of a dataset's `slices` that it keeps, which makes it a single dataset."""
    per_slice: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """A dataset's keys for some of its slices. An entry such as `mix/flan: {examples: 500}` is put here."""
    ignore: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    """Columns, and keys of turns, that get no note for not being read. Such a column is never read."""
    skip_bad_rows: bool = False
    """Leave out and count the rows that cannot be used, where otherwise they are an error."""

    @field_validator("where", mode="before")
    @classmethod
    def _spell_booleans(cls, where: object) -> object:
        def spell(value: object) -> object:
            if isinstance(value, list):
                return [spell(each) for each in value]
            return str(value).lower() if isinstance(value, bool) else value

        return {column: spell(value) for column, value in where.items()} if isinstance(where, dict) else where

    @model_validator(mode="after")
    def _has_an_origin(self) -> Self:
        self._check_origin()
        if (self.slice is not None or self.per_slice) and not self.slices:
            raise ValueError("it names a slice, and has no `slices`; say how to slice it")
        return self

    def _check_origin(self) -> None:
        if sum(origin is not None for origin in (self.builtin, self.path, self.hub)) != 1:
            raise ValueError("give exactly one of `builtin`, `path` and `hub`")
        if self.hub is None and (self.subset or self.revision):
            raise ValueError("`subset` and `revision` go with `hub`")


def whole_of(name: str, sources: Mapping[str, Source]) -> str | None:
    """The dataset or probe of which this could be a slice. Only its file can tell whether it is one."""
    sliced = (whole for whole, source in sources.items() if source.slices and source.slice is None)
    return next((whole for whole in sliced if name.startswith(f"{whole}/")), None)
