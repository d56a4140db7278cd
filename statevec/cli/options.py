"""What the commands that read results share: their options, their notes and their output."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from statevec.common.errors import InputError
from statevec.common.notes import collected_notes, first_few
from statevec.study.states import AVERAGE

if TYPE_CHECKING:
    import polars as pl

    from statevec.analysis.results import Results

FORMATS = ("table", "csv", "json", "markdown", "latex")
RESULTS_HELP = "RESULTS is a results folder, its URI or its study file, a state table, or `paper`."

Section = tuple["pl.DataFrame", str]
"""A table and its legend."""


def pairs(texts: Sequence[str], flag: str, example: str) -> list[tuple[str, str]]:
    for text in texts:
        if "=" not in text:
            raise InputError(f"{flag} {text!r} has no '='; write it as {flag} {example}")
    return [(key.strip(), value) for key, _, value in (text.partition("=") for text in texts)]


def amounts(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, float] | None:
    """`0.5` for all, or `NAME=0.5` for one; the first has the key ""."""
    found: dict[str, float] = {}
    for name, _, number in (text.rpartition("=") for text in texts):
        if name in found:
            raise click.BadParameter(f"{name or 'the amount for all probes'} is given twice")
        try:
            found[name] = float(number)
        except ValueError:
            raise click.BadParameter(f"{number!r} is no number; write 0.5, or PROBE=0.5") from None
    return found or None


def _by_column(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for column, value in pairs(texts, "--where", "probe=Tense"):
        wanted.setdefault(column, []).append(value)
    return wanted


where_option = click.option(
    "--where",
    multiple=True,
    callback=_by_column,
    metavar="COLUMN=VALUE",
    help="Keep these rows. Repeat it for more values or more columns.",
)
_PAIRED = "`paired` tests each row against its own variance alone, where the default shares variance."
method_option = click.option(
    "--method",
    type=click.Choice(["default", "paired", "paper"]),
    default="default",
    help=f"{_PAIRED} `paper` is the test of Sahak, Zhu and Rudzicz, whose stars follow p.",
)
own_method_option = click.option(
    "--method", type=click.Choice(["default", "paired"]), default="default", help=_PAIRED
)
across_option = click.option(
    "--across",
    type=click.Choice(["seed", "model"]),
    default="seed",
    help="The replicates of a state. With `model`, an interval is for the mean over models like these.",
)
drop_option = click.option(
    "--drop", multiple=True, metavar="STATE:SEED[:MODEL]", help="Leave out this run. Repeat it for more."
)
correction_option = click.option(
    "--correction",
    type=click.Choice(["bh", "holm"]),
    default="bh",
    show_default=True,
    help="How q allows for the many tests of a table: Benjamini-Hochberg or Holm.",
)
reference_option = click.option(
    "--reference", metavar="SET", help="The state that datasets are added to, such as none, a+b or average."
)
margin_option = click.option(
    "--margin",
    multiple=True,
    callback=amounts,
    metavar="[NAME=]AMOUNT",
    help="The least change that matters, for all scores or for one probe or metric. Adds a verdict.",
)
format_option = click.option(
    "--format", "format_name", type=click.Choice(FORMATS), default="table", help="csv and json are unrounded."
)
read_option = click.option(
    "--read",
    multiple=True,
    metavar="KEY=VALUE",
    help="How to read a table; `statevec --help` has the keys.",
)


def _limits(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, float] | None:
    limits = amounts(context, option, texts)
    if "" in (limits or {}):
        raise InputError("--protect names a probe and the most that it may lose, as --protect Tense=0.5")
    return limits


def _gains(
    context: click.Context, option: click.Parameter, texts: Sequence[str]
) -> dict[str, float] | Sequence[str]:
    """The probes as a list, or each with its gain. A probe's own name may hold `=`."""
    with_gain = [text for text in texts if re.search(r"=\s*[-+]?[\d.]+(e[-+]?\d+)?\s*$", text)]
    if 0 < len(with_gain) < len(texts):
        raise InputError(
            "give every --improve a gain, as --improve Maths=2 --improve Chat=0.05, or give none"
        )
    return amounts(context, option, with_gain) or texts


improve_option = click.option(
    "--improve",
    multiple=True,
    callback=_gains,
    metavar="PROBE[=GAIN]",
    help="A probe to improve; by default the study's aim. The GAINs of several are worth the same.",
)
base_option = click.option(
    "--base",
    metavar="STATE",
    help="The state that you would train otherwise; by default the study's, or the one that all others hold.",
)
protect_option = click.option(
    "--protect",
    multiple=True,
    callback=_limits,
    metavar="PROBE=AMOUNT",
    help="The most that a probe may lose; by default the study's aim.",
)


def read_settings(texts: Sequence[str]) -> dict[str, object]:
    """The `--read` flags as the `read` of `load_results`. Those that list names may be repeated."""
    given = pairs(texts, "--read", "encoding=cp1252")
    settings: dict[str, object] = {
        key: value.split(",") if key == "columns" else value for key, value in given
    }
    for direction in settings.keys() & {"lower", "higher"}:
        settings[direction] = [value for key, value in given if key == direction]
    for listing in settings.keys() & {"probes", "ignore"}:
        settings[listing] = ",".join(value for key, value in given if key == listing)
    return settings


@contextmanager
def printed_notes() -> Iterator[None]:
    """Print a block's notes to standard error when it ends, also if it fails: they may hold the cause."""
    from statevec.common.notes import visible

    notes: list[str] = []
    try:
        with collected_notes() as notes:
            yield
    finally:
        for text in notes:
            click.echo(f"Note: {visible(text)}", err=True)


def results_argument(function: Callable[..., None]) -> Callable[..., None]:
    """Give a command RESULTS, opened, as its first argument."""

    @click.argument("results")
    @click.option(
        "--data-dir",
        envvar="STATEVEC_DATA",
        type=click.Path(path_type=Path),
        help="A folder of built-in data, for `paper`.",
    )
    @read_option
    @drop_option
    @wraps(function)
    def opened(
        results: str, data_dir: Path | None, read: Sequence[str], drop: Sequence[str], **options: Any
    ) -> None:
        from statevec.analysis.opening import load_results

        with printed_notes():
            settings, where = read_settings(read), options.get("where")
            function(
                load_results(results, data_dir=data_dir, read=settings, drop=drop, where=where), **options
            )

    return opened


def table_command(function: Callable[..., "pl.DataFrame | list[Section]"]) -> click.Command:
    """Make a command of a function from results and `where` to a table, or to several with their legends."""

    @click.command(epilog=RESULTS_HELP)
    @results_argument
    @where_option
    @format_option
    @wraps(function)
    def printed(results: "Results", where: dict[str, list[str]], format_name: str, **options: Any) -> None:
        found = function(results, where, **options)
        if not isinstance(found, list):
            found = [
                (found, legend_of(found, options.get("method", "default"), options.get("correction", "bh")))
            ]
        print_sections(found, format_name)

    return printed


def print_sections(sections: Sequence[Section], format_name: str) -> None:
    """Print tables with their legends. In CSV or JSON, any after the first go to standard error."""
    from statevec.report.formats import FOR_PROGRAMS, format_table

    for index, (frame, legend) in enumerate(sections):
        aside = index > 0 and format_name in FOR_PROGRAMS
        text = format_table(frame, "table" if aside else format_name, f"{_direction(frame)} {legend}".strip())
        # Without `color`, click strips escape sequences from what is not a terminal, names in CSV included.
        click.echo("\n" * (index > 0) + text, nl=False, err=aside, color=True)


def _direction(frame: "pl.DataFrame") -> str:
    """A sentence on the direction that a table takes as better. Its headings say only where that is lower."""
    taken = set(frame["better"]) if "better" in frame else set()
    if "higher" not in taken:
        return ""
    return "Here higher is better" + (", unless a heading says otherwise." if "lower" in taken else ".")


def legend_of(frame: "pl.DataFrame", method: str = "default", correction: str = "bh") -> str:
    """The sentences under a table of tests: what its marks mean, and what its averages are over."""
    if "stars" not in frame or "ci_low" not in frame:
        return ""
    name = "Holm" if correction == "holm" else "Benjamini-Hochberg"
    test = "p, by the paper's test and uncorrected," if method == "paper" else f"q ({name})"
    text = (
        f"± is the 95% interval. *, **, ***: {test} below 0.05, 0.01, 0.001. No star does not mean no effect."
    )
    if "aim" in frame and method != "paper" and frame["aim"].any():
        aimed = first_few(frame.filter("aim")["probe"].unique(maintain_order=True), most=6)
        text += f" The aim's probes ({aimed}) are corrected apart from the others."
    if "firm" in frame and (weak := frame["firm"].not_().sum()):
        text += (
            f" `not firm` marks the stars ({weak} of {frame['firm'].count()}) that go if the variance shared "
            "from other states and probes is given half its weight."
        )
    if "curve" in frame:
        text += (
            " A curve `levels off` where the intervals put every larger amount within --margin of it, or "
            "else within a fifth of the largest sure effect. `curve undecided` is no plateau: the intervals "
            "are too wide to tell."
        )
    if "share" in frame:
        text += (
            " A row whose reference is `the others` is from a regression over the mixtures: the change for "
            "each `share` of the mixture that the dataset takes from the other varied ones. It is not the "
            "effect of adding the dataset, and one that does harm here may only help less than the others."
        )
    counts = frame.filter(reference=AVERAGE)["references"].to_list() if "references" in frame else []
    if max(counts, default=0) > 1:
        span = f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else counts[0]
        text += (
            f" An average is over the references, the {span} states that the datasets were added to. "
            "--by-reference shows each."
        )
    elif counts:
        text += " Each average is of one reference, which --by-reference names."
    return text


def base_advice(results: "Results") -> str:
    """A sentence for a table of averages, if there is a base: adding to it may be another matter."""
    base = shlex.quote(results.label(results.base_state))
    return f" For adding to the base, give --reference {base}." if results.base_state else ""
