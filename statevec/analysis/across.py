"""`--across model`: the models take the place of seeds, as the replicates of each state."""

from dataclasses import replace
from typing import Literal

import polars as pl

from statevec.analysis.opening import load_results
from statevec.analysis.panels import Panel
from statevec.analysis.results import Results, ResultsLike
from statevec.analysis.selection import Where, select
from statevec.common.errors import InputError
from statevec.common.notes import first_few, note

Across = Literal["seed", "model"]

ALL_MODELS = "across models"

_CHOSEN_FIRST = ("model", "seed")


def with_replicates(
    results: ResultsLike, where: Where | None, across: Across
) -> tuple[Results, Where | None]:
    """The opened results, with `across` in the seeds' place, and what is left of `where` to apply to them."""
    results = load_results(results, where=where)
    if across == "seed":
        return results, where
    if across != "model":
        raise InputError(f"there is no testing across {across!r}; choose seed or model")
    chosen = select(results, where).labels
    scores = results.scores.filter(
        pl.col("model").is_in(chosen["model"]) if "model" in chosen else pl.lit(True),
        pl.col("once") | pl.col("seed").is_in(chosen["seed"]) if "seed" in chosen else pl.lit(True),
    )
    models = scores["model"].unique(maintain_order=True).to_list()
    if len(models) < 2:
        raise InputError("--across model needs two models or more, and these scores have one")
    note(
        f"the {len(models)} models ({first_few(models, most=6)}) are the replicates, each by its mean over "
        "seeds, and `seeds` counts them. An interval is for the mean over models like these, and not for any "
        "one of them; it is too narrow if they are close kin"
    )
    run = [name for name in scores.columns if name not in ("seed", "score", "result", "once")]
    means = scores.group_by(run, maintain_order=True).agg(pl.col("score").mean(), parts="result")
    means = means.with_columns(
        seed=pl.col("model").replace_strict(models, range(1, len(models) + 1), return_dtype=pl.Int64),
        model=pl.lit(ALL_MODELS),
        result=pl.col("parts").list.join(" "),
        once=False,
    )
    items = results.items and replace(results.items, means=dict(means.select("result", "parts").iter_rows()))
    rest = {key: value for key, value in (where or {}).items() if key.strip().lower() not in _CHOSEN_FIRST}
    scores = means.select(scores.columns)
    return replace(results, scores=scores, items=items, models_as_seeds=tuple(models)), rest


def on_the_same_models(results: Results, panel: Panel) -> Panel:
    """The panel with only the states that all its models have, where models are the replicates.

    A ranking or a forecast sets the states' means side by side, and a mean over the better models would win.
    A model that has only the base, or that lacks it, shows no change and is left out first.
    """
    if results.replicates != "model":
        return panel
    runs = panel.grid.runs
    models = {model for state in runs if state != results.base_state for model in runs[state]}
    models.intersection_update(runs.get(results.base_state, models))
    whole = {state for state in runs if models <= runs[state].keys()}
    if not models or whole <= {results.base_state}:
        raise InputError(
            f"mixtures are ranked on the same models, but none has a score of {panel.place.probe} on all of "
            "them; choose fewer with --where model=NAME, once for each"
        )
    if partial := [results.label(state) for state in runs if state not in whole]:
        note(
            f"mixtures are ranked on the same models, so the scores of {first_few(partial)} on "
            f"{panel.place.probe} are not used: some models lack them. --where model= chooses the models"
        )
    return panel.with_only(each for each in panel.measurements if each.state in whole and each.seed in models)
