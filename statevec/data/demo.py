"""The demo's data, which a small grammar generates: no person wrote or labelled any of it.

A sentence has three properties: its affect, its tense, and whether its setting (`after lunch`)
stands first or last.
In each dataset the label is the sentiment, and goes with one other property. Each probe asks for one.
"""

import random
from dataclasses import dataclass
from pathlib import Path

from statevec.tables.table import Table

FAMILIES = {
    "sentiment_tense": None,
    "sentiment_structure": None,
    "sentiment": None,
    "tense": "semantic",
    "structure": "syntactic",
    "affect": "semantic",
}
_DATASET_SIZES = {"train": 800, "dev": 100}
_PROBE_SIZES = {"train": 200, "dev": 100, "test": 500}


def _words(text: str) -> list[str]:
    return [word.replace("_", " ") for word in text.split()]


_DETERMINERS = _words("the our my their your his")
_PEOPLE = _words("""critic guest student teacher neighbour visitor editor driver doctor farmer painter lawyer
    tourist nurse writer singer manager pilot reader owner cousin""")
_THINGS = _words("""film meal book play song hotel garden concert story show lecture album painting game
    museum speech novel journey market festival poem""")
_VERBS = _words("""describe discuss mention review watch visit remember notice choose find see study recall
    examine consider explain follow compare check report record rate inspect observe introduce present
    announce consult imagine revisit take make know get keep bring""")
_IRREGULAR = dict(
    zip(
        _words("choose find see take make know get keep bring"),
        _words("chose found saw took made knew got kept brought"),
        strict=True,
    )
)
_POSITIVE = _words("""wonderful lovely brilliant charming superb delightful splendid pleasant excellent
    beautiful gorgeous fine great good elegant clever fresh moving perfect amazing graceful lively warm
    fun""")
_NEGATIVE = _words("""terrible awful dull boring dreadful horrible ugly poor nasty miserable weak bad
    clumsy stupid bland messy painful annoying pointless stale lousy useless cheap sad""")
_NEUTRAL = _words("new local second usual early other latest recent main")
_SETTINGS = _words("""after_lunch before_dinner during_the_break in_the_morning at_the_station near_the_river
    on_the_train in_the_city at_home over_coffee after_work by_the_window on_the_radio in_a_letter
    from_the_balcony with_a_friend under_the_bridge around_noon every_weekend outside_the_office
    behind_the_school""")
_OPENINGS = _words("apparently well of_course anyway in_fact so as_usual still at_least")


@dataclass(frozen=True)
class _Plan:
    positive: bool | None
    """None leaves the affect unsaid."""
    past: bool
    fronted: bool


def tables(name: str, data_dir: Path | None = None) -> dict[str, Table]:
    # Only `random()` is promised to repeat across versions of Python, so every choice is made from it.
    rng = random.Random(f"statevec demo {name}")
    seen: set[str] = set()
    splits = {}
    is_probe = not name.startswith("sentiment")
    for split, size in (_PROBE_SIZES if is_probe else _DATASET_SIZES).items():
        # A probe is tested on words that neither it nor the model was trained on, so listing them is no help.
        # Its sentences may also have a second verb and an opening word, which keep it off the ceiling.
        share = slice(1, None, 2) if split == "test" else slice(0, None, 2)
        rows: list[list[str]] = []
        while len(rows) < size:
            plan, label = _plan(name, len(rows) % 2 == 0, rng)
            text = _sentence(plan, share, is_probe, rng)
            if text not in seen:
                seen.add(text)
                rows.append([text, label])
        splits[split] = Table(f"demo/{name}", ("text", "label"), rows, range(1, size + 1), "row")
    return splits


def _plan(name: str, first: bool, rng: random.Random) -> tuple[_Plan, str]:
    positive, past, fronted = (rng.random() < 0.5 for _ in range(3))
    sentiment = "positive" if first else "negative"
    # Half of the sentences leave their affect unsaid, so that a model gains by using what goes with it.
    said = first if rng.random() < 0.5 else None
    return {
        "sentiment_tense": (_Plan(said, not first, fronted), sentiment),
        "sentiment_structure": (_Plan(said, past, first), sentiment),
        "sentiment": (_Plan(said, past, fronted), sentiment),
        "tense": (_Plan(positive, first, fronted), "past" if first else "present"),
        "structure": (_Plan(positive, past, first), "first" if first else "last"),
        "affect": (_Plan(first, past, fronted), sentiment),
    }[name]


def _sentence(plan: _Plan, share: slice, distract: bool, rng: random.Random) -> str:
    def pick(words: list[str]) -> str:
        return words[share][int(rng.random() * len(words[share]))]

    plural = rng.random() < 0.5
    subject = f"{pick(_DETERMINERS)} {pick(_PEOPLE)}{'s' * plural}"
    adjective = pick({True: _POSITIVE, False: _NEGATIVE, None: _NEUTRAL}[plan.positive])
    thing = f"the {adjective} {pick(_THINGS)}"
    if distract and rng.random() < 0.5:
        thing += f" that we {_inflect(pick(_VERBS), rng.random() < 0.5, plural=True)}"
    main = f"{subject} {_inflect(pick(_VERBS), plan.past, plural)} {thing}"
    text = f"{pick(_SETTINGS)} {main}" if plan.fronted else f"{main} {pick(_SETTINGS)}"
    if distract and rng.random() < 0.5:
        text = f"{pick(_OPENINGS)} {text}"
    return f"{text[0].upper()}{text[1:]}."


def _inflect(verb: str, past: bool, plural: bool) -> str:
    stem = f"{verb[:-1]}ie" if verb.endswith("y") else verb
    if past:
        return _IRREGULAR.get(verb, f"{stem.removesuffix('e')}ed")
    return verb if plural else stem + ("es" if verb.endswith(("s", "ch")) else "s")
