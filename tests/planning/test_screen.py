"""The `screen` design, from its halves to its plan."""

import json
import random

import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from statevec.cli.main import main
from statevec.common.errors import InputError
from statevec.planning.plan import make_plan
from statevec.planning.search import with_round
from statevec.results.search_record import Round
from statevec.study.designs.screen import screen_design
from statevec.study.file import load_study
from tests.studies import WORDS, make_project, source

SLICES = [f"mix/s{number}" for number in range(10)]
MIX = {"mix": {"path": "mix.jsonl", "slices": "source", "examples": 20}}


@pytest.mark.parametrize(("datasets", "number"), [(10, 30), (12, 24), (13, 39), (30, 60), (100, 200)])
def test_halves_are_balanced_and_nearly_as_precise_as_an_orthogonal_design(datasets, number):
    halves = screen_design(number, datasets, datasets // 2)
    held = np.array([[name in half for name in range(datasets)] for half in halves]) * 1.0
    assert len(set(halves)) == number and set(held.sum(axis=1)) == {datasets // 2}
    assert np.abs(held.sum(axis=0) - held.sum() / datasets).max() <= 2
    # At best, the centred columns share their sum of squares evenly among all directions but one.
    spectrum = np.linalg.svd(held - held.mean(axis=0), compute_uv=False)[:-1] ** 2
    assert (1 / spectrum).mean() * number / 4 * datasets / (datasets - 1) < 1.25
    assert screen_design(datasets + 4, datasets, datasets // 2) == halves[: datasets + 4]


def test_a_screen_may_use_every_half_and_no_more():
    assert len(set(screen_design(20, 6, 3))) == 20
    for number, datasets, message in ((21, 6, "at most 20"), (12, 12, "at least 16"), (8, 4, "`full`")):
        with pytest.raises(InputError, match=message):
            screen_design(number, datasets, datasets // 2)


@pytest.fixture
def project(tmp_path):
    made, rng = make_project(tmp_path, datasets=MIX, design={"screen": 20}), random.Random(0)
    texts = (" ".join(rng.sample(WORDS, 7)) + f" of {n % 10}" for n in range(400))
    rows = ({"text": text, "label": rng.choice("ab"), "source": f"s{text[-1]}"} for text in texts)
    (tmp_path / "mix.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    study = yaml.safe_load(made.study.read_text())
    del study["seeds"]
    made.study.write_text(yaml.safe_dump(study))
    return made


def plan_of(project, **keys):
    return make_plan(load_study(project.change(**keys).study))


def trained(plan):
    return [row for row in plan.rows if row.datasets != "none"]


def test_each_half_is_one_run_under_a_seed_of_its_own_and_more_halves_keep_those_runs(project):
    rows = trained(plan_of(project))
    assert len(rows) == len({row.seed for row in rows}) == len({row.datasets for row in rows}) == 20
    assert {row.key for row in rows} < {row.key for row in trained(plan_of(project, design={"screen": 24}))}
    listed = trained(plan_of(project, design=[{"screen": 20}, rows[0].datasets]))
    assert len(listed) == 25 and {row.key for row in rows} < {row.key for row in listed}
    assert [row.seed for row in trained(plan_of(project, design={"screen": 20}, seeds=[1, 2]))] == [1, 2] * 20


def test_halves_join_the_base_unless_it_holds_every_dataset(project):
    def sizes(**keys):
        return sorted(row.datasets.count("+") + 1 for row in trained(plan_of(project, **keys)))

    assert sizes(base=["mix"]) == [5] * 20 + [10] * 5
    assert sizes(base=["a"], datasets=MIX | {"a": source("a")}) == [1] * 5 + [6] * 20


def test_the_plan_keeps_a_few_rows_of_each_slice_and_warns_of_uneven_sizes(project):
    about = plan_of(project).about
    assert list(about.sample_rows["default"]) == SLICES
    for name, rows in about.sample_rows["default"].items():
        assert len(rows) == 3 and all(row[:-1].endswith(f"of {name[-1]} → ") for row in rows)
    assert not any("halves" in note for note in about.notes)
    uneven = plan_of(project, datasets=MIX | {"mix/s3": {"examples": 5}})
    assert any("from 5 to 20 examples" in note for note in uneven.about.notes)
    assert plan_of(project, design="singles").about.sample_rows == {}


def test_a_search_that_opens_with_a_screen_keeps_the_warning_of_uneven_sizes(project):
    search = {"aim": {"improve": ["P"]}, "search": {"runs": 40}}
    plan = plan_of(project, datasets=MIX | {"mix/s3": {"examples": 5}}, **search)
    later = with_round(plan, Round("explore", (("mix/s0", 42),)))
    assert any("from 5 to 20 examples" in note for note in later.about.notes)


@pytest.mark.parametrize(
    ("keys", "seed", "is_planned"),
    [
        ({}, 42, True),
        ({}, 10_001, True),
        ({}, 10_020, True),
        ({}, 10_021, False),
        ({}, 7, False),
        ({"seeds": [7]}, 7, True),
        ({"seeds": [7]}, 10_001, False),
    ],
)
def test_export_warns_of_a_seed_that_neither_the_study_nor_a_half_has(project, keys, seed, is_planned):
    arguments = [
        project.change(**keys).study,
        "mix/s0",
        "--seed",
        seed,
        "--out",
        project.folder / "rows.jsonl",
    ]
    result = CliRunner().invoke(main, ["export", *map(str, arguments)])
    assert result.exit_code == 0 and ("none of the study's seeds" not in result.stderr) == is_planned
