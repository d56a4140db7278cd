"""The tables that end a run."""

from pathlib import Path

import click

from statevec.cli.options import legend_of, print_sections, printed_notes
from statevec.study.states import NONE


def print_summary(location: str | Path) -> None:
    """Print the last step's effects and interactions, or the scores where no two states differ.

    A study with a base asks what adding to that base does, so its effects are at the base and not averaged.
    """
    from statevec.analysis.effects import effects, interactions, leading_reference, states
    from statevec.analysis.inference.contrasts import additions
    from statevec.analysis.orders import order
    from statevec.analysis.panels import labels_of
    from statevec.analysis.results import load_results
    from statevec.analysis.selection import select

    with printed_notes():
        results = load_results(location)
        shown = [name for name in labels_of(results, "metric") if not results.metrics[name].diagnostic]
        if not shown:
            return
        trained = [state for state in results.states.values() if state]
        runs = results.scores.filter(results.scores["datasets"] != NONE)
        steps = runs.group_by("variant").agg("step")["step"].to_list()
        last = [max(set(own), key=labels_of(results, "step").index) for own in steps]
        where = {"metric": shown, "step": last} if last else {"metric": shown}
        tables = {}
        if reference := leading_reference(results, select(results, where).panels()):
            title = f"Effects: what adding a dataset to {reference} does to each probe"
            tables[title] = effects(results, where=where, reference=reference)
        elif trained and len(results.states) > 1:
            tables["Effects: what adding a dataset does to each probe"] = effects(results, where=where)
        if any(added.size == 2 for added in additions(results.base_state, trained)):
            title = "Interactions: how far a pair differs from the sum of its effects"
            tables[title] = interactions(results, where=where)
        if any(len(state.stages) > 1 for state in trained):
            tables["Order: each state with stages, less its reference"] = order(results, where=where)
        tables = {title: frame for title, frame in tables.items() if len(frame)}
        tables = tables or {"States": states(results, where=where)}
        for title, frame in tables.items():
            click.secho(f"\n{title}\n", bold=True)
            print_sections([(frame, legend_of(frame))], "table")
