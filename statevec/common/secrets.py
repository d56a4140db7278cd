"""Finding keys, tokens and passwords in text, so that none is stored or shown.

A secret is known by its form, by the name that it is given to, or by its value in the environment.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

HIDDEN = "[hidden]"
HUB_TOKEN = re.compile(r"hf_[A-Za-z0-9]{34,}")
"""The form of the Hugging Face hub's tokens."""
_SHORTEST_VALUE = 8
"""A shorter value is hidden only beside its name, since it may also be a word of the text."""

_KNOWN_FORMS = re.compile(
    rf"{HUB_TOKEN.pattern}|\b(?:sk-[\w-]{{20,}}|gh[pousr]_\w{{30,}}|github_pat_\w{{30,}}|glpat-[\w-]{{20,}}"
    r"|A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35}|xox[abprs]-[\w-]{20,}|wandb_v1_\w{30,})"
)
_IN_AN_ADDRESS_OR_HEADER = re.compile(
    r"://[^\s/:@]*:([^\s/]+)@|(?:Bearer|Authorization: Basic) ([\w.~+/=-]{8,})"
)
_NAME = re.compile(r"""(?<![\w.-])(?:([\w.-]+)["']?(?: ?= ?|: ?)|(-[\w.-]+|login) +)""")
_VALUE = re.compile(r"""(["'])(.{0,999}?)\1|[^\s"',;&]{1,999}""")
_SECRET_NAME = re.compile(
    r"(?:password|passwd|passphrase|secret|(?:api|access|secret|private|wandb|license)[_.-]?key"
    r"|(?:api|access|auth|session|bot|hub|hf)[_.-]?token)$",
    re.IGNORECASE,
)
# These also name harmless things, as `--eos_token` and `--text_key` do, so the value must look like a key.
_DOUBTFUL_NAME = re.compile(r"(?:key|token|auth|credentials?|pass|login)$", re.IGNORECASE)
_KEY_LIKE = re.compile(r"(?![/~.])(?=.*[0-9A-Z])[\w.~+/=-]{12,}|[\w-]{20,}")
_RANDOM_WORD = re.compile(r"(?<![\w./@-])(?=(?:[A-Za-z]*\d+[A-Za-z]){4})[A-Za-z0-9]{24,}(?![\w./-])")
_NAMES_A_VERSION = re.compile(r"revision|commit|sha|hash|checkout", re.IGNORECASE)


def hide_secrets(text: str, values: Iterable[str] = ()) -> str:
    """The text without these values, and without what its own words show to be a secret."""
    for value in sorted({*values}, key=len, reverse=True):
        text = text.replace(value, HIDDEN)
    parts, end = [], 0
    for start, stop in sorted(_secret_spans(text)):
        if start >= end:
            parts += [text[end:start], HIDDEN]
        end = max(end, stop)
    return "".join([*parts, text[end:]])


def secrets_in_environment(environment: Mapping[str, str]) -> set[str]:
    named = (value for name, value in environment.items() if _is_secret(name, value))
    within = (value[start:stop] for value in environment.values() for start, stop in _secret_spans(value))
    return {value for value in (*named, *within) if len(value) >= _SHORTEST_VALUE}


def secrets_in_command(arguments: Sequence[str]) -> set[str]:
    """The secrets among a command's arguments. A long random word counts, unless it names a version."""
    line = " ".join(arguments)
    found = {line[start:stop] for start, stop in _secret_spans(line)}
    found |= {value for name, value in pairwise(arguments) if _is_secret_option(name, value)}
    for word in _RANDOM_WORD.finditer(line):
        if not _NAMES_A_VERSION.search(line[: word.start()].rstrip().rpartition(" ")[2]):
            found.add(word[0])
    return {value for value in found if len(value) >= _SHORTEST_VALUE}


def without_secrets(arguments: Sequence[str]) -> list[str]:
    """A command's arguments as they may be stored and shown."""
    secrets = secrets_in_command(arguments)
    return [
        HIDDEN if _is_secret_option(before, argument) else hide_secrets(argument, secrets)
        for before, argument in pairwise(["", *arguments])
    ]


def shown_command(arguments: Sequence[str]) -> str:
    return shlex.join(without_secrets(arguments))


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    yield from (match.span() for match in _KNOWN_FORMS.finditer(text))
    yield from (match.span(1 if match[1] else 2) for match in _IN_AN_ADDRESS_OR_HEADER.finditer(text))
    for match in _NAME.finditer(text):
        name = (match[1] or match[2])[-40:]
        if (_SECRET_NAME.search(name) or _DOUBTFUL_NAME.search(name)) and (
            value := _VALUE.match(text, match.end())
        ):
            unquoted = 2 if value[1] else 0
            if _is_secret(name, value[unquoted]):
                yield value.span(unquoted)


def _is_secret_option(option: str, value: str) -> bool:
    return option.startswith("-") and "=" not in option and _is_secret(option, value)


def _is_secret(name: str, value: str) -> bool:
    if value.lower() in ("", "none", "null", "true", "false", HIDDEN) or value.startswith(("$", "--")):
        return False
    return bool(_SECRET_NAME.search(name) or (_DOUBTFUL_NAME.search(name) and _KEY_LIKE.fullmatch(value)))
