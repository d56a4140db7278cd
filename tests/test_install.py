"""statevec as a stranger gets it: from a wheel or a git URL, run in another folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import statevec

ROOT = Path(__file__).parents[1]
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]

pytestmark = pytest.mark.slow


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    shutil.copytree(ROOT / "statevec", folder / "statevec", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *OFFLINE], check=True)


def run_demo(requirement, tmp_path, *options):
    site, elsewhere = tmp_path / "site", tmp_path / "elsewhere"
    pip("install", requirement, "--target", site)
    elsewhere.mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "STATEVEC_DATA"}

    def run(*command):
        result = subprocess.run(
            command,
            cwd=elsewhere,
            env=environment | {"PYTHONPATH": str(site)},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    assert run(sys.executable, "-c", "import statevec; print(statevec.__file__)").startswith(str(site))
    return run(site / "bin/statevec", "run", "demo", *options), elsewhere / "results/demo"


def test_a_wheel_runs_the_demo_which_finds_what_was_planted(source, tmp_path):
    pip("wheel", source, "--wheel-dir", tmp_path)

    printed, results = run_demo(*tmp_path.glob("*.whl"), tmp_path)

    assert "Helps" in printed and "- Together:" in printed and (results / "report.html").is_file()
    effects = statevec.effects(results, where={"probe": ["Tense", "Structure"]})
    raised = effects.filter(effects["estimate"] > 0, effects["p"] < 0.05)
    assert set(raised.select("datasets", "probe").rows()) == {
        ("with_tense", "Tense"),
        ("with_structure", "Structure"),
    }
    assert raised["stars"].min() > 0
    assert statevec.states(results, where={"datasets": "none"})["score"].is_between(60, 90).all()


def test_an_install_from_a_git_url_runs_the_demo(source, tmp_path):
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        subprocess.run(["git", *arguments], cwd=source, check=True, capture_output=True)

    shortened = ["--set", "seeds=[1]", "--set", "design=[with_tense]"]
    printed, results = run_demo(f"git+{source.as_uri()}", tmp_path, *shortened)

    assert "with_tense" in printed and (results / "report.html").is_file()
