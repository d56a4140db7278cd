"""statevec as a stranger gets it: from a wheel or a git URL, and run in another folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *OFFLINE], check=True)


def copy_source(folder):
    shutil.copytree(ROOT / "statevec", folder / "statevec", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def wheel(folder):
    pip("wheel", copy_source(folder / "source"), "--wheel-dir", folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    source, author = (
        copy_source(folder / "source"),
        ["-c", "user.name=test", "-c", "user.email=test@localhost"],
    )
    for arguments in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        subprocess.run(["git", *arguments], cwd=source, check=True, capture_output=True)
    return f"git+{source.as_uri()}"


def shell_with(requirement, site, folder):
    """A function that runs a script in `folder` with this install of statevec, and returns its output."""
    pip("install", requirement, "--target", site)
    environment = {name: value for name, value in os.environ.items() if name != "STATEVEC_DATA"}
    path = os.pathsep.join((str(site / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]))

    def run(script):
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=folder,
            env=environment | {"PYTHONPATH": str(site), "PATH": path},
            capture_output=True,
            text=True,
            timeout=1500,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    folder.mkdir(exist_ok=True)
    assert run("python -c 'import statevec; print(statevec.__file__)'").startswith(str(site))
    return run
