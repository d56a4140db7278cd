"""`schema`."""

import json

import click


@click.command()
def schema() -> None:
    """Print the study file's JSON Schema, for editors."""
    from statevec.study.study import Study

    click.echo(json.dumps(Study.model_json_schema(), indent=1))
