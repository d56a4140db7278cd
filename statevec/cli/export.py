"""`export`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from statevec.cli.study_options import model_and_variant_options, study_options
from statevec.common.errors import InputError, named


@click.command(
    epilog="STUDY is a study file, or `demo`. STATE is written as in the results: chat+math@25%. By default "
    "it is the decision's, with a warning if that is not proven."
)
@click.argument("study")
@click.argument("state", required=False)
@click.option(
    "--results",
    metavar="DIR",
    help="The results that decide the state, or hold a search. By default results/NAME.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    help="The run's seed. By default the study's first, or in a search the state's first.",
)
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The JSON Lines file. Several stages go to NAME.stage1.jsonl and so on.",
)
@click.option(
    "--layout",
    type=click.Choice(["messages", "prompt-completion"]),
    default="messages",
    show_default=True,
    help="How conversations are written, for a model with a chat template.",
)
@click.option(
    "--tokens",
    type=click.IntRange(1),
    help="Keep the state's shares, and write about this many tokens: the size of the real run.",
)
@model_and_variant_options
@study_options
def export(
    study: str,
    state: str | None,
    results: str | None,
    seed: int | None,
    out: Path,
    layout: Any,
    tokens: int | None,
    model: str | None,
    variant: str | None,
    data_dir: str | None,
    overrides: Sequence[str],
) -> None:
    """Write the rows of the chosen mixture, for TRL, axolotl or another trainer."""
    from statevec.common.notes import first_few, visible
    from statevec.study.choosing import choose
    from statevec.study.designs.listing import design_seeds
    from statevec.study.file import load_study
    from statevec.study.variants import expand

    scaled = [f"train.tokens={tokens}", "train.steps=null"] if tokens else []
    loaded = load_study(study, [*overrides, *scaled])
    if state is not None and results and not loaded.search:
        raise InputError("--results chooses the state, so give either it or STATE")
    # Only a valid study is worth the wait for torch.
    from statevec.analysis.decision.confirmation import attempt_of
    from statevec.cli.decided_state import decided_state, searched_seeds
    from statevec.planning.exporting.files import stage_files, write_stages
    from statevec.planning.exporting.rows import stage_rows, state_to_export
    from statevec.planning.plan import make_plan
    from statevec.planning.sources import Sources
    from statevec.results.store.folder import results_folder

    with named(study):
        data = Path(data_dir) if data_dir else None
        # The decision is checked against the study at the size at which it was run.
        measured = make_plan(load_study(study, overrides), data) if state is None else None
        sources = measured.sources if measured and not tokens else Sources(data, expand(loaded))
        variant, chosen = choose({each.name: each for each in sources.variants}, variant, "--variant")
        if tokens and tokens != chosen.study.train.tokens:
            raise InputError(f"variant {variant} sets train.tokens itself, so --tokens cannot; remove one")
        if chosen.study.search and chosen.study.search.confirm:
            model = model or chosen.study.search.confirm.model
        model, _ = choose(chosen.study.models, model, "--model")
        unproven, folder = None, results_folder(loaded.name, results)
        if measured:
            state, unproven = decided_state(measured, folder, model, variant)
            click.echo(visible(f"The decision's state is {state}" + ", which is proven" * (not unproven)))
        assert state is not None
        parsed = state_to_export(state, chosen.study)
        seeds = searched_seeds(folder, chosen.study, model, parsed) if chosen.study.search else []
        seed = (seeds or chosen.study.seeds)[0] if seed is None else seed
        stages = stage_rows(sources, chosen, model, parsed, seed, layout)
        files = stage_files(out, len(stages), chosen.study)
        counts, notes = write_stages(stages, files)
    if chosen.study.search:
        if seed not in seeds:
            notes.append(
                f"the search has no run of {state} under seed {seed}, so it has not measured these rows"
            )
    # No plan holds a confirming seed until `suggest` has reached it.
    elif seed not in design_seeds(chosen.study) and not attempt_of(seed):
        notes.append(f"{seed} is none of the study's seeds, so it has not measured these rows")
    notes += [unproven] if unproven else []
    for file, rows in zip(files, counts, strict=True):
        run = f"seed {seed}, for {model} in variant {variant}"
        parts = first_few((f"{count:,} of {name}" for name, count in rows.most_common()), most=12)
        click.echo(visible(f"Wrote {rows.total():,} rows to {file}: {run}") + f"\n  {visible(parts)}")
    for note in notes:
        click.echo(f"warning: {visible(note)}", err=True)
