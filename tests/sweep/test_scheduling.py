import random

from statevec.planning.graph import Checkpoint, Run
from statevec.sweep.scheduling import probe_task_counts, split_probes, starting_order, trials_at_once


def run(key, trains=True, steps=1):
    checkpoints = {str(n): Checkpoint("c", {"score": "P"}, to_train=trains) for n in range(steps)}
    return Run(key, None, None, 0, None, checkpoints=checkpoints)


def test_only_the_last_fine_tunes_leave_the_plans_order_and_go_longest_first():
    runs = [*map(run, "abcdef"), run("initial", trains=False)]
    costs = dict(zip("abcdef", [1, 9, 2, 5, 3, 8], strict=True))
    assert [each.key for each in starting_order(runs, costs, slots=2)] == ["initial", *"abfdec"]
    assert [each.key for each in starting_order(runs, costs, slots=64)] == ["initial", *"bfdeca"]


def test_two_cores_have_two_trials_to_spare_and_a_large_cluster_a_quarter():
    assert [trials_at_once(slots) for slots in (1, 2, 4, 64)] == [2, 4, 6, 80]


def test_probes_are_split_only_where_slots_would_idle():
    runs = [*map(run, "abcde"), run("f", steps=4)]
    assert list(probe_task_counts(runs, 2, on_gpus=False).values()) == [1, 1, 1, 1, 8, 2]
    assert set(probe_task_counts(runs, 2, on_gpus=True).values()) == {1}
    assert set(probe_task_counts(runs[:1], 1, on_gpus=False).values()) == {1}
    assert probe_task_counts(runs[:2], 8, on_gpus=True) == {"a": 8, "b": 8}


def test_every_score_goes_to_one_task_and_no_text_to_two_tasks():
    rng = random.Random(0)
    for _ in range(200):
        passes = {f"probe{n}": rng.choice("abcde") for n in range(rng.randrange(9))}
        probes, pieces = {f"key of {name}": name for name in passes}, rng.randint(1, 7)

        tasks = split_probes(probes, passes, pieces)

        assert sorted(key for keys in tasks for key in keys) == sorted(probes)
        texts = [text for keys in tasks for text in {passes[probes[key]] for key in keys}]
        assert sorted(texts) == sorted(set(passes.values()))
        assert all(tasks) and len(tasks) == min(pieces, len(texts))
