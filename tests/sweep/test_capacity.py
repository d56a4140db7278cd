import pytest

from statevec.common.errors import InputError
from statevec.planning.graph import Checkpoint, FineTune, Run
from statevec.study.resources import Devices, Resources
from statevec.study.training import Train
from statevec.sweep.assignments import Request
from statevec.sweep.capacity import Capacity, Nodes, _launcher_groups
from statevec.sweep.coordinator import Tally
from statevec.sweep.doctor import _device_kinds
from statevec.sweep.driver import requests_of
from statevec.sweep.progress import seconds_left, time_left
from statevec.sweep.tuning import trial_memory
from tests.sweep.test_cluster import ROOT

HEAD = Nodes({"memory": 8e9})


def test_shares_of_a_gpu_are_not_made_up_from_two_cards():
    assert Nodes({"CPU": 64, "GPU": 4}).fitting(Request(1, 0.4, 0)) == 8
    assert Nodes({"CPU": 64, "GPU": 4}).fitting(Request(1, 0.1, 0)) == 40


def test_a_request_that_only_the_autoscaler_can_meet_is_granted(tmp_path, monkeypatch):
    (tmp_path / "ray_bootstrap_config.yaml").write_bytes((ROOT / "cluster.yaml").read_bytes())
    monkeypatch.setenv("HOME", str(tmp_path))
    capacity = Capacity([HEAD], _launcher_groups())

    request = capacity.request(Devices(), 1, 10**9, "trial")

    assert (request.gpus, capacity.now(request), capacity.at_most(request)) == (1, 0, 16)
    with pytest.raises(InputError, match="never be room for more than 16"):
        capacity.request(Devices(gpus=17), 17, 10**9, "trial")


def test_our_estimate_of_memory_limits_how_many_run_at_once_and_refuses_nothing():
    laptop = Capacity([Nodes({"CPU": 8, "memory": 6e9})])
    assert laptop.at_most(laptop.request(Devices(), 1, 2 * 10**9, "trial")) == 3
    assert laptop.at_most(laptop.request(Devices(), 1, 50 * 10**9, "trial")) == 1


@pytest.mark.parametrize(("gigabytes", "processes"), [(3.66, 1), (3.7, 1), (7.3, 2), (2.71, 1), (64, 1)])
def test_the_trials_leave_room_for_the_task_that_they_wait_for(gigabytes, processes):
    laptop = Capacity([Nodes({"CPU": 2, "memory": gigabytes * 1e9})])
    request = laptop.request(Devices(), processes, 3_600_000_000, "trial")
    each = trial_memory(laptop, [(request, processes)], trials=4)
    assert 0 < 4 * each <= gigabytes * 1e9 - processes * request.memory
    assert (each == 250e6) == (gigabytes == 64)


def test_the_time_left_follows_each_stages_own_pace():
    done = {"train": Tally(cost=10, seconds=100), "probe": Tally(cost=10, seconds=20)}
    totals = {"train": Tally(cost=20), "probe": Tally(cost=40)}
    # 100 s of training and 60 s of probing are left, for two workers.
    assert seconds_left(done, totals, working=60) == 80


def test_a_searchs_time_left_counts_its_later_rounds():
    assert time_left(90, working=150, trainings=4, later_runs=0) == "about 0:01:30 left"
    # Four runs take four minutes, so twenty more take twenty.
    assert time_left(90, working=150, trainings=4, later_runs=20) == (
        "about 0:01:30 left in this round, and 0:21:30 if all runs are spent"
    )


@pytest.mark.parametrize(("trial_gpus", "probe_gpus", "gigabytes"), [(0, 1, 25), (1, 0, 9), (None, 0, 9)])
def test_a_trials_memory_follows_its_own_gpus_and_not_the_probes(trial_gpus, probe_gpus, gigabytes):
    resources = Resources(trial={"gpus": trial_gpus}, probe={"gpus": probe_gpus})
    run = Run(
        "", None, None, 0, resources, FineTune(Train(), ()), (), {"final": Checkpoint("", to_train=True)}
    )
    trial, _ = requests_of(run, 10**9, Capacity([Nodes({"CPU": 8, "GPU": 1, "memory": 64e9})]))
    assert trial.memory == gigabytes * 10**9


def test_doctor_asks_once_for_each_kind_of_gpu_that_is_running_or_may_be_started():
    a10g, h100 = (Nodes({"CPU": 8, "GPU": 4, f"accelerator_type:{name}": 1}) for name in ("A10G", "H100"))
    kinds = _device_kinds(Capacity([HEAD, a10g, a10g], [a10g, h100]))
    assert [(name, each["num_gpus"], each.get("accelerator_type")) for name, each in kinds.items()] == [
        ("A10G", 1, "A10G"),
        ("H100", 1, "H100"),
        ("CPU", 0, None),
    ]
