"""A sweep, from the driver's side: what each run reserves, Tune's trials, and the probing that needs none."""

import io
import os
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from rich.console import Console

from statevec.errors import StatevecError
from statevec.planning.prepare import Prepared
from statevec.planning.runs import Run
from statevec.planning.work import Work
from statevec.store.entries import Entry
from statevec.store.location import Location
from statevec.sweep.capacity import GB, Capacity, find_capacity, running_nodes
from statevec.sweep.connection import connected
from statevec.sweep.dealing import pieces_of, starting_order, trials_at_once
from statevec.sweep.orders import NO_GPU_MASK, Desk, Order, Stage, Sweep, Tally, failure_of
from statevec.sweep.progress import showing
from statevec.sweep.tasks import RETRIES, first_failure, launch_probes, record
from statevec.sweep.trial import run_trial

_TRIAL_MEMORY = 250 * 10**6
_KEPT_DYING = "its trial's process kept dying"


def sweep_work(
    work: Work,
    prepared: Prepared,
    location: Location,
    *,
    address: str | None,
    keep_checkpoints: bool,
    begin: Callable[[], str],
    console: Console,
) -> dict[str, str]:
    """Do the work, and return the cause of each run's failure.

    `begin` stores the plan and gives its name. It is called once the cluster is known to be large enough.
    """
    with connected(address) as local:
        capacity = find_capacity(local)
        costs, totals = _costs(work, prepared)
        orders = _orders(work, prepared, costs, capacity)
        plan_file = begin()
        if not local and not location.is_local:
            _upload_models(work, location)
        sweep = Sweep(location.uri, plan_file, keep_checkpoints, _environment(local, prepared))
        desk = ray.remote(Desk).options(num_cpus=0, label_selector=_this_node()).remote(orders, costs)
        needs = {(order.probe, 1) for order in orders.values()} | {
            (orders[run.key].trial, run.resources.trial.processes) for run in work.trainings
        }

        def waiting() -> str:
            now = capacity if local else Capacity(running_nodes())
            lacking = any(now.now(request) < processes for request, processes in needs)
            return "waiting for the autoscaler to add a node that is large enough" if lacking else ""

        try:
            with showing(console, desk, totals, waiting):
                probings = {
                    run.key: launch_probes(sweep, orders[run.key], desk)
                    for run in work.runs
                    if not run.to_train
                }
                teachers = {run.teacher.run for run in work.trainings if run.teacher}
                trainings = [order for order in orders.values() if order.run.to_train]
                for teaches in (True, False):
                    if staged := [order for order in trainings if (order.run.key in teachers) == teaches]:
                        _run_trials(staged, sweep, desk, capacity, location)
                for key, tasks in probings.items():
                    if failure := first_failure(tasks):
                        record(location, desk, key, failure)
            return dict(ray.get(desk.failures.remote()))
        except (ray.exceptions.RayError, RuntimeError) as error:
            # Tune wraps what it does not expect, such as a trial that was killed for lack of memory.
            origin = error if isinstance(error, ray.exceptions.RayError) else error.__cause__
            if not isinstance(origin, ray.exceptions.RayError):
                raise
            cause = failure_of(origin)["cause"]
            raise StatevecError(f"Ray itself has failed ({cause}); run the same command to go on") from error
        finally:
            ray.kill(desk)


def _orders(work: Work, prepared: Prepared, costs: dict[str, float], capacity: Capacity) -> dict[str, Order]:
    """By their runs' keys, in the order in which they start."""
    references = {name: ray.put(tokenised) for name, tokenised in prepared.inputs.items()}
    orders = {run.key: _order(run, prepared, references, capacity) for run in work.runs}
    requests = {order.probe for order in orders.values()}
    slots = max(map(capacity.at_most, requests))
    runs = starting_order(work.runs, costs, max(1, *map(capacity.now, requests)))
    pieces = pieces_of(runs, slots, on_gpus=any(request.gpus for request in requests))
    return {run.key: replace(orders[run.key], pieces=pieces[run.key]) for run in runs}


def _order(run: Run, prepared: Prepared, references: dict[str, Any], capacity: Capacity) -> Order:
    parameters, resources = prepared.parameters[run.model.shape], run.resources
    # Weights take 4 bytes each and are briefly held twice; with gradients and AdamW's moments they take 16.
    probe = trial = capacity.request(resources.probe, 1, GB + 8 * parameters, "resources.probe")
    if run.to_train:
        memory = GB + (8 if run.train.lora or run.train.freeze_encoder or probe.gpus else 24) * parameters
        trial = capacity.request(resources.trial, resources.trial.processes, memory, "resources.trial")
    passes = {name: prepared.pass_of(name) for step in run.steps.values() for name in step.probes.values()}
    return Order(run, {name: references[name] for name in run.inputs}, trial, probe, passes)


def _run_trials(
    orders: Sequence[Order], sweep: Sweep, desk: Any, capacity: Capacity, location: Location
) -> None:
    """Tune gives up on a trial whose process dies while it is handed over, so the desk says which ended."""
    left = orders
    for _ in range(RETRIES + 1):
        errors = _tune(left, sweep, desk, capacity)
        starts = ray.get(desk.unended.remote())
        left = [order for order in left if order.run.key in starts and starts[order.run.key] <= RETRIES]
        if not left:
            break
    last = failure_of(errors[-1], "; the last error of any trial was ") if errors else {"cause": ""}
    for order in orders:
        if order.run.key in starts:
            record(location, desk, order.run.key, last | {"cause": _KEPT_DYING + last["cause"]})


def _tune(orders: Sequence[Order], sweep: Sweep, desk: Any, capacity: Capacity) -> list[BaseException]:
    """A trial for each order. Returns the errors of those that Tune gave up on."""
    needs = {(order.trial, order.run.resources.trial.processes) for order in orders}
    slots = max(capacity.at_most(request) // processes for request, processes in needs)
    at_once = min(len(orders), trials_at_once(slots))

    def trial(config: dict[str, str]) -> None:
        run_trial(config, sweep, desk)

    # Tune cannot see what a trial's tasks need, so a trial that held a core could wait for ever for another.
    resources = tune.PlacementGroupFactory([{"memory": _TRIAL_MEMORY}], bundle_label_selector=[_this_node()])
    with (
        TemporaryDirectory(prefix="statevec-", ignore_cleanup_errors=True) as scratch,
        patch.dict(os.environ, TUNE_MAX_PENDING_TRIALS_PG=str(at_once)),
        # Tune prints of every restart, whatever `verbose` is.
        redirect_stdout(io.StringIO()),
    ):
        results = tune.Tuner(
            tune.with_resources(trial, resources),
            param_space={"run": tune.grid_search([order.run.key for order in orders])},
            tune_config=tune.TuneConfig(
                max_concurrent_trials=at_once, reuse_actors=True, trial_dirname_creator=lambda t: t.trial_id
            ),
            run_config=tune.RunConfig(
                name="sweep", storage_path=scratch, verbose=0, failure_config=tune.FailureConfig(RETRIES)
            ),
        ).fit()
        return [getattr(result.error, "cause", None) or result.error for result in results if result.error]


def _costs(work: Work, prepared: Prepared) -> tuple[dict[str, float], dict[Stage, Tally]]:
    """Weights times tokens, for each run to train and each probe to score. Learning takes three passes."""
    costs: dict[Stage, dict[str, float]] = {"train": {}, "probe": {}}
    for run in work.runs:
        parameters = prepared.parameters[run.model.shape]
        if run.to_train:
            costs["train"][run.key] = 3 * parameters * prepared.training_tokens(run)
        for step in run.steps.values():
            costs["probe"] |= {
                key: parameters * prepared.inputs[name].tokens for key, name in step.probes.items()
            }
    totals = {stage: Tally(sum(each.values()), finished=len(each)) for stage, each in costs.items()}
    return costs["train"] | costs["probe"], totals


def _environment(local: bool, prepared: Prepared) -> dict[str, str]:
    # The driver has fetched every model, so the workers of this machine need no network.
    offline = {"HF_HUB_OFFLINE": "1"} if local and prepared.all_opened else {}
    # A trial's tasks inherit these from Tune, and share warm workers only with tasks that have the same.
    # Tune hands on the driver's AWS keys too, if it has any. Those must not be copied to more places.
    tunes = {"PL_DISABLE_FORK": "1", "RAY_CHDIR_TO_TRIAL_DIR": "0"}
    return tunes | offline | {NO_GPU_MASK: "1", "TOKENIZERS_PARALLELISM": "false", "POLARS_MAX_THREADS": "1"}


def _upload_models(work: Work, location: Location) -> None:
    """Where the results are on an object store, the workers may share no disk with the driver."""
    models = [run.model for run in work.runs] + [run.teacher.model for run in work.runs if run.teacher]
    for model in {model.key: model for model in models if model.files}.values():
        if not (entry := Entry(location, "models", model.key)).is_whole(content=False):
            entry.write({name: Path(model.settings.path, name) for name in model.files}, {})


def _this_node() -> dict[str, str]:
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
