"""`statevec card`."""

from typing import TYPE_CHECKING, Any

import click

from statevec.cli.options import (
    RESULTS_HELP,
    base_option,
    correction_option,
    improve_option,
    method_option,
    protect_option,
    results_argument,
)
from statevec.cli.report import scope_option

if TYPE_CHECKING:
    from statevec.analysis.results import Results


@click.command(epilog=RESULTS_HELP)
@results_argument
@click.argument("dataset")
@improve_option
@protect_option
@base_option
@scope_option
@method_option
@correction_option
def card(results: "Results", dataset: str, **options: Any) -> None:
    """Print a Markdown section on a dataset's effects, for its card."""
    from statevec.report.card import dataset_card

    click.echo(dataset_card(results, dataset, **options), nl=False)
