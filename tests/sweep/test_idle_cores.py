import random

from statevec.sweep.idle_cores import IdleCores, spare_threads


def test_the_probes_of_a_node_take_all_of_its_idle_cores_and_no_more():
    draw = random.Random(0)
    for _ in range(100):
        cores, idle, tasks = IdleCores(), draw.randrange(1, 70), [str(n) for n in range(draw.randrange(1, 9))]
        cores.share("another node", "stranger", 5, now=0)
        for task in tasks:
            cores.share("node", task, idle, now=0)
        shares = [cores.share("node", task, idle, now=1) for task in tasks]
        assert sum(shares) == idle and max(shares) - min(shares) <= 1


def test_a_probe_that_has_stopped_asking_leaves_its_share_to_the_others():
    cores = IdleCores()
    assert [cores.share("node", task, 6, now) for task, now in [("a", 0), ("b", 1), ("b", 9)]] == [6, 3, 6]


def test_threads_are_limited_by_whole_sets_of_cores_and_by_memory():
    assert spare_threads({"CPU": 7, "memory": 1e12}, cpus=2, memory=8 * 10**9) == 3
    assert spare_threads({"CPU": 7, "memory": 5e9}, cpus=1, memory=8 * 10**9) == 2
    assert spare_threads({"memory": 5e9}, cpus=1, memory=10**9) == 0
