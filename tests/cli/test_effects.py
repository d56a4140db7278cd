"""The commands that analyse results."""

import json
import subprocess
import sys

import polars as pl
import pytest
from click.testing import CliRunner

from statevec.cli.main import main
from statevec.cli.options import FORMATS
from statevec.cli.summary import print_summary
from tests.analysis.studies import folder, members, outcomes, sets, table

TESTS = "model variant datasets reference step probe layer metric estimate se ci_low ci_high p q"
COMMANDS = {
    "states": "model variant datasets seed step probe layer metric score",
    "effects --by-reference --margin 0.5": f"{TESTS} verdict",
    "effects --method paper --reference b --where probe=p": TESTS,
    "interactions --against-shift --correction holm": f"{TESTS} shift",
    "persistent --share 0.6": "model datasets probe sign share",
    "compare x y --effects": f"{TESTS} agreement",
    "predict --mix a+b+c --mix a+b": "model datasets probe estimate ci_low ci_high",
    "recommend --improve P --protect Q=1 --top 3": "rank datasets source gain limits",
    "power --effect 0.5 --of interactions": "probe detectable seeds_needed items_needed",
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    frames = {
        model: table(sets("abc", 2), draw=draw, P=lambda held: 9 * ("a" in held), Q=len)
        for draw, model in enumerate("xy")
    }
    path = tmp_path_factory.mktemp("table") / "states.csv"
    pl.concat(frame.with_columns(model=pl.lit(model)) for model, frame in frames.items()).write_csv(path)
    return path


def invoke(command, path):
    name, *options = command.split()
    return CliRunner().invoke(main, [name, str(path), *options], catch_exceptions=False)


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_prints_its_columns_in_each_format(command, path):
    printed = {name: invoke(f"{command} --format {name}", path) for name in FORMATS}
    assert {result.exit_code for result in printed.values()} == {0}
    rows = json.loads(printed["json"].stdout)
    assert set(COMMANDS[command].split()) <= set(rows[0])
    assert pl.read_csv(printed["csv"].stdout.encode()).shape == (len(rows), len(rows[0]))
    assert all("P" in printed[name].stdout.split() for name in ("table", "markdown", "latex"))


def test_notes_go_to_standard_error(path):
    result = invoke("effects --format csv", path)
    assert result.stderr.startswith("Note: a state table has no test items")
    assert "Note" not in result.stdout


def test_a_forecast_comes_with_its_error(path):
    assert "additive" in invoke("predict --mix a+b+c", path).stdout
    assert "additive" in invoke("predict --mix a+b+c --format csv", path).stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("effects --where probe", "write it as --where probe=Tense"),
        ("effects --margin wide", "is no number"),
        ("effects --margin nan", "above zero"),
        ("effects --read colour=red", "its keys are"),
        ("interactions --order 1", "2 or more"),
        ("persistent --share 70", "at most 1"),
        ("compare x z", "model: x, y"),
        ("recommend --improve P --protect 1", "names a probe"),
        ("power --alpha 5", "--alpha is 5"),
    ],
)
def test_bad_input_is_one_message_and_status_2(command, message, path):
    result = invoke(command, path)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_analysis_loads_neither_torch_nor_ray(path):
    script = (
        "import sys; from statevec.cli.main import main\n"
        f"main(['predict', {str(path)!r}, '--mix', 'a+b+c'], standalone_mode=False)\n"
        "sys.exit(len({'torch', 'ray', 'transformers', 'statsmodels'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def items(state, seed, variant, step):
    return {"P": ("accuracy", outcomes(state, seed, 0.5 + 0.4 * ("a" in members(state))), 1)}


@pytest.mark.parametrize(
    ("states", "said"),
    [
        (sets("ab", 2), ["- a: Helps P by", "- b: Unclear on P.", "- Together:"]),
        (sets("ab", 1), ["- a: Helps P by", "- b: Unclear on P."]),
        (["none"], ["nothing to decide", "datasets"]),
    ],
)
def test_a_run_ends_with_the_lines_that_its_design_gives(tmp_path, capsys, states, said):
    print_summary(folder(tmp_path, states, items, steps=("epoch:2", "epoch:10")))
    printed = capsys.readouterr().out
    assert [words for words in said if words not in printed] == []
    assert ("Together" in printed) == ("a+b" in states)
    assert "epoch:2" not in printed
    assert ("epoch:10" in printed) == (len(states) > 1)
