"""A program written against the release keeps working. `expected/surface.txt` is never edited."""

import json

import pytest

from tests.release.stored import EXPECTED, unpack
from tests.release.surface import lost_facts, output_of, public_surface, signature_facts, study_facts

RELEASED = set((EXPECTED / "surface.txt").read_text().splitlines())


def test_every_released_command_column_key_default_and_signature_still_holds(tmp_path):
    lost = lost_facts(RELEASED, public_surface(unpack(tmp_path / "project")))
    assert not lost, "no longer true:\n" + "\n".join(lost)


def test_a_changed_default_of_a_study_key_is_noticed():
    schema = json.loads(output_of("schema"))
    schema["properties"]["seeds"]["default"] = [1]
    released = {fact for fact in RELEASED if fact.startswith("study.seeds")}
    assert released - set(study_facts(schema)) == {"study.seeds: is by default [42, 1, 1234, 123, 10]"}


@pytest.mark.parametrize(
    ("later", "compatible"),
    [
        (lambda a, b=1, new=0, *, c=2, newer=0: None, True),
        (lambda a, b=1, c=2: None, True),
        (lambda a=0, b=1, *, c=2: None, True),
        (lambda a, b=1: None, False),
        (lambda a, b=1, *, c=3: None, False),
        (lambda a, renamed=1, *, c=2: None, False),
        (lambda a, new=0, b=1, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda a, b=1, *, c=2, required: None, False),
    ],
)
def test_a_signature_may_only_gain_optional_arguments(later, compatible):
    released = set(signature_facts("f", lambda a, b=1, *, c=2: None))
    assert (not lost_facts(released, set(signature_facts("f", later)))) == compatible
