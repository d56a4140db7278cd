"""A sweep, from the driver's side: what each run reserves, Tune's trials, and the probing that needs none."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import ray
from rich.console import Console

from statevec.common.errors import StatevecError
from statevec.model.cuda import LEFT_FOR_CORES, build_fault
from statevec.planning.graph import Run
from statevec.planning.plan import Plan
from statevec.planning.prepare import Prepared
from statevec.planning.work import Work
from statevec.results.store.entries import Entry
from statevec.results.store.location import Location
from statevec.study.states import NONE
from statevec.sweep.assignments import NO_GPU_MASK, Assignment, Request, Sweep
from statevec.sweep.capacity import GB, Capacity, find_capacity, running_nodes
from statevec.sweep.cluster import Cluster
from statevec.sweep.coordinator import CoordinatorHandle, Phase, Tally
from statevec.sweep.failures import failure_of, record_failure
from statevec.sweep.hub_token import HubToken
from statevec.sweep.progress import showing_progress, warn
from statevec.sweep.scheduling import probe_task_counts, starting_order
from statevec.sweep.tasks import granted_gpu_fault, launch_probes, probing_failure
from statevec.sweep.tracking import open_trackers
from statevec.sweep.tuning import run_trials


def sweep_work(
    plan: Plan,
    work: Work,
    prepared: Prepared,
    location: Location,
    *,
    cluster: Cluster,
    begin: Callable[[], str],
    console: Console,
) -> dict[str, str]:
    """Do the work, and return the cause of each run's failure.

    `begin` stores the plan and gives its name. It is called once the cluster is known to be large enough.
    """
    local = cluster.is_local
    capacity, environment = find_capacity(local), _environment(local, prepared)
    if cluster.address is None and (fault := _own_gpu_fault(work, capacity, environment)):
        warn(console, f"{LEFT_FOR_CORES}: {fault}")
        capacity = replace(capacity, gpus_usable=False)
    costs, totals = _costs(work, prepared)
    assignments = _assignments(work, prepared, costs, capacity)
    trackers = open_trackers(plan.study.tracking, plan.study.name) if work.trainings else {}
    plan_file = begin()
    if not local and not location.is_local:
        _upload_models(work, location)
    coordinator = CoordinatorHandle(assignments, costs, HubToken.of_this_process())
    sweep = Sweep(location.uri, plan_file, plan.study.keep_checkpoints, environment, coordinator)
    trainings = [each for each in assignments.values() if each.run.to_train]
    needs = {(each.probe, 1) for each in assignments.values()}
    needs |= {(each.trial, each.run.resources.trial.processes) for each in trainings}

    def waiting() -> str:
        now = capacity if local else Capacity(running_nodes())
        lacking = any(now.now(request) < processes for request, processes in needs)
        return "waiting for the autoscaler to add a node that is large enough" if lacking else ""

    planned = sum(row.datasets != NONE for row in plan.rows)
    later_runs = max(0, plan.study.search.runs - planned) if plan.study.search else 0
    try:
        with showing_progress(console, coordinator, totals, waiting, later_runs):
            probe_tasks = {
                key: launch_probes(sweep, each) for key, each in assignments.items() if not each.run.to_train
            }
            if trainings:
                run_trials(trainings, sweep, capacity, trackers)
            for key, tasks in probe_tasks.items():
                if failure := probing_failure(tasks):
                    record_failure(sweep, key, failure)
        return coordinator.failures()
    except (ray.exceptions.RayError, RuntimeError) as error:
        # Tune wraps what it does not expect, such as a trial that was killed for lack of memory.
        origin = error if isinstance(error, ray.exceptions.RayError) else error.__cause__
        if not isinstance(origin, ray.exceptions.RayError):
            raise
        cause = failure_of(origin).cause
        raise StatevecError(f"Ray itself has failed ({cause}); run the same command to go on") from error
    finally:
        coordinator.stop()


def training_slots(work: Work, prepared: Prepared, cluster: Cluster) -> int:
    """How many runs like the work's first can train at once, when the cluster has grown as far as it can."""
    run, capacity = work.trainings[0], find_capacity(cluster.is_local)
    request, _ = requests_of(run, prepared.parameters[run.model.shape], capacity)
    return capacity.at_most(request) // run.resources.trial.processes


def _own_gpu_fault(work: Work, capacity: Capacity, environment: dict[str, str]) -> str | None:
    """Why torch cannot use the GPU that Ray has found, if this is the only machine and a run would take it.

    A worker tries the GPU, since the driver would hold some of its memory ever after.
    """
    wanted = [run.resources.probe for run in work.runs] + [run.resources.trial for run in work.trainings]
    if not (capacity.is_one_machine and capacity.has_gpus and any(each.gpus != 0 for each in wanted)):
        return None
    return build_fault() or granted_gpu_fault(Request(1, 1, 0).task_options(environment))


def _assignments(
    work: Work, prepared: Prepared, costs: dict[str, float], capacity: Capacity
) -> dict[str, Assignment]:
    """Each run's assignment by its key, in the order in which they start."""
    references = {
        name: ray.put(tokenised) for name, tokenised in (*prepared.datasets.items(), *prepared.probes.items())
    }
    assignments = {}
    for run in work.runs:
        probes = (name for checkpoint in run.checkpoints.values() for name in checkpoint.probes.values())
        assignments[run.key] = Assignment(
            run,
            {name: references[name] for name in run.inputs},
            *requests_of(run, prepared.parameters[run.model.shape], capacity),
            passes={name: prepared.pass_of(name) for name in probes},
        )
    requests = {each.probe for each in assignments.values()}
    slots = max(map(capacity.at_most, requests))
    runs = starting_order(work.runs, costs, max(1, *map(capacity.now, requests)))
    counts = probe_task_counts(runs, slots, on_gpus=any(request.gpus for request in requests))
    return {run.key: replace(assignments[run.key], probe_tasks=counts[run.key]) for run in runs}


def requests_of(run: Run, parameters: int, capacity: Capacity) -> tuple[Request, Request]:
    """What each of a run's training processes reserves, and what each of its probe tasks does."""
    # Weights take 4 bytes each and are briefly held twice; with gradients and AdamW's moments they take 16.
    probe = capacity.request(run.resources.probe, 1, GB + 8 * parameters, "resources.probe")
    if not run.to_train:
        return probe, probe
    devices, train = run.resources.trial, run.fine_tune.train
    # On a GPU, the gradients and the moments are in the card's memory.
    light = train.lora or train.freeze_encoder or capacity.gpus_each(devices, devices.processes)
    memory = GB + (8 if light else 24) * parameters
    return capacity.request(devices, devices.processes, memory, "resources.trial"), probe


def _costs(work: Work, prepared: Prepared) -> tuple[dict[str, float], dict[Phase, Tally]]:
    """The cost of each run to train and each probe to score, as weights times tokens, and their totals."""
    costs: dict[Phase, dict[str, float]] = {"train": {}, "probe": {}}
    for run in work.runs:
        parameters = prepared.parameters[run.model.shape]
        if run.to_train:
            # Learning takes three passes.
            costs["train"][run.key] = 3 * parameters * prepared.training_tokens(run)
        for checkpoint in run.checkpoints.values():
            costs["probe"] |= {
                key: parameters * prepared.probes[name].tokens for key, name in checkpoint.probes.items()
            }
    totals = {phase: Tally(sum(each.values()), finished=len(each)) for phase, each in costs.items()}
    return costs["train"] | costs["probe"], totals


def _environment(local: bool, prepared: Prepared) -> dict[str, str]:
    # The driver has fetched every model, so the workers of this machine need no network.
    offline = {"HF_HUB_OFFLINE": "1"} if local and prepared.all_opened else {}
    # A trial's tasks inherit these from Tune, and share warm workers only with tasks that have the same.
    # Tune hands on the driver's AWS keys too, if it has any. Those must not be copied to more places.
    tunes = {"PL_DISABLE_FORK": "1", "RAY_CHDIR_TO_TRIAL_DIR": "0"}
    return tunes | offline | {NO_GPU_MASK: "1", "TOKENIZERS_PARALLELISM": "false", "POLARS_MAX_THREADS": "1"}


def _upload_models(work: Work, location: Location) -> None:
    """Copy folder models into the results. On an object store, workers may share no disk with the driver."""
    models = [run.model for run in work.runs] + [each.model for run in work.runs for each in run.parents]
    for model in {model.key: model for model in models if model.files}.values():
        if not (entry := Entry(location, "models", model.key)).is_whole(content=False):
            entry.write({name: Path(model.settings.path, name) for name in model.files}, {})
