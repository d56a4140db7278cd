"""`statevec decide`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from statevec.cli.options import (
    RESULTS_HELP,
    across_option,
    base_option,
    drop_option,
    improve_option,
    own_method_option,
    printed_notes,
    protect_option,
    read_option,
    read_settings,
)
from statevec.cli.report import scope_option
from statevec.cli.summary import print_decision
from statevec.common.errors import InputError

if TYPE_CHECKING:
    from statevec.analysis.across import Across
    from statevec.report.content import Content

NOT_SHOWN_SAFE = 3
"""The exit status of `--require`, where 1 is a failure of ours and 2 a mistake in the input."""


@click.command(epilog=RESULTS_HELP)
@click.argument("results")
@improve_option
@protect_option
@base_option
@click.option("--format", "format_name", type=click.Choice(["text", "json"]), default="text")
@click.option("--require", metavar="STATE", help="Exit with 3 unless this state surely keeps every limit.")
@scope_option
@own_method_option
@across_option
@read_option
@drop_option
@click.option(
    "--data-dir", envvar="STATEVEC_DATA", type=click.Path(path_type=Path), help="Built-in data, for `paper`."
)
def decide(
    results: str,
    base: str | None,
    format_name: str,
    require: str | None,
    where: dict[str, list[str]],
    across: "Across",
    read: Sequence[str],
    drop: Sequence[str],
    data_dir: Path | None,
    **options: Any,
) -> None:
    """Say what to train for an aim, what it gains and costs, and what is in doubt."""
    import json

    from statevec.analysis.across import with_replicates
    from statevec.analysis.decision.decide import NO_AIM
    from statevec.analysis.opening import read_results
    from statevec.common.notes import collected_notes
    from statevec.report.content import Content
    from statevec.report.sentences.text import decision_text

    with printed_notes():
        loaded = read_results(results, data_dir=data_dir, read=read_settings(read), drop=drop, where=where)
        content = Content(*with_replicates(loaded.with_base(base), where, across), **options)
        if not content.aim:
            raise InputError(NO_AIM)
        if require is not None and not content.aim.protect:
            raise InputError("--require checks a state against limits; give one, as --protect PROBE=AMOUNT")
    # The tables' notes are for those who read the tables. What bears on the decision is in its doubts.
    with collected_notes():
        if not content.decisions:
            raise InputError("there is nothing to decide: no trained state has a score")
        required = None if require is None else content.results.respelt(require)
        if format_name == "json":
            decisions = [each.to_dict() for each in content.decisions.values()]
            click.echo(json.dumps(decisions, indent=2, allow_nan=False))
        else:
            print_decision(decision_text(content))
    if required:
        _gate(content, required)


def _gate(content: "Content", state: str) -> None:
    """Say whether the state keeps the limits, and exit unless it does in every model and variant."""
    from statevec.common.notes import visible
    from statevec.report.sentences.advice import limits_sentence

    for setting, decision in content.decisions.items():
        said = filter(None, [content.setting_name(setting), limits_sentence(content, decision, state)])
        click.echo(visible(": ".join(said)), err=True)
    if not all(decision.keeps_limits(state) for decision in content.decisions.values()):
        click.get_current_context().exit(NOT_SHOWN_SAFE)
