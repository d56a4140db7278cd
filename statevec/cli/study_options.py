"""The options of the commands that read a study file."""

from collections.abc import Callable

import click

Command = Callable[..., None]


def study_options(command: Command) -> Command:
    """Add `--data-dir` and `--set`."""
    command = click.option(
        "--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change a key, as train.epochs=1."
    )(command)
    return click.option(
        "--data-dir", metavar="DIR", envvar="STATEVEC_DATA", help="Built-in data, in place of downloads."
    )(command)


def model_and_variant_options(command: Command) -> Command:
    """Add `--model` and `--variant`, for a command that is about one of each."""
    for name in ("variant", "model"):
        text = f"One of the study's {name}s. By default the first."
        command = click.option(f"--{name}", metavar="NAME", help=text)(command)
    return command
