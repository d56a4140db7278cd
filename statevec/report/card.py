"""The section on effects that Sahak, Zhu and Rudzicz propose for a dataset's card, in Markdown."""

from collections.abc import Callable, Mapping, Sequence

from statevec.analysis.decision.aims import Improve
from statevec.analysis.findings import PERSISTENT_SHARE, Row, key_of, measure_of, setting_of, significant
from statevec.analysis.inference.estimates import Correction
from statevec.analysis.inference.table import Method
from statevec.analysis.opening import load_results
from statevec.analysis.results import ResultsLike, spelt
from statevec.analysis.selection import Where
from statevec.common.errors import InputError
from statevec.common.notes import first_few
from statevec.report.conditions import PAPER, conditions
from statevec.report.content import Content
from statevec.report.formats.markdown import escape
from statevec.report.phrasing import (
    count,
    firmness,
    joined,
    listed,
    percent,
    persistence,
    probability,
    with_interval,
)
from statevec.report.sentences.advice import doubt_lines, headline
from statevec.report.sentences.datasets import dataset_line
from statevec.report.sentences.text import MOST_SETTINGS, question
from statevec.report.sentences.wording import sentences
from statevec.report.shareable import Shareable
from statevec.report.significance import AT_THE_OTHERS_EXPENSE, TERMS, summary, uncorrected
from statevec.study.states import NONE

Column = tuple[str, Callable[[Row], str]]


def dataset_card(
    results: ResultsLike,
    dataset: str,
    *,
    where: Where | None = None,
    method: Method = "default",
    correction: Correction = "bh",
    improve: Improve = (),
    protect: Mapping[str, float] | None = None,
    base: str | None = None,
) -> str:
    """One dataset's persistent effects, spill-overs and interactions, and how they were measured.

    Every q is corrected over all the datasets' tests, as in the report, and not over this card's alone.
    With an aim, the study's or as `decide` takes it, the card also says whether to add the dataset.
    """
    content = Content(
        load_results(results, where=where).with_base(base), where, method, correction, improve, protect
    )
    content = Shareable.of(content.results).content(content)
    if not content.results.datasets:
        raise InputError(f"{content.results.name} trains on no dataset, so there is no card to write")
    name = spelt(dataset, list(content.results.datasets), "dataset")
    rows = [row for row in content.average_effects if _is_of(row, name)]
    shares = [row for row in content.share_effects if _is_of(row, name)]
    if not (rows or shares):
        raise InputError(
            f"no two states with scores differ by just {name}, so it has no effect to put on a card; "
            "train a state with it and the same state without it"
        )
    blocks = [
        "## Effects of fine-tuning on this dataset",
        *(_direct_effects(content, name, rows) if rows else _decisions(content, name)),
        *(_share_effects(content, name, shares) if shares else ()),
        "### Conditions",
        escape("The effects were measured under these conditions, and may not hold under others."),
        "\n".join(f"- **{label}:** {escape(text)}" for label, text in _conditions(content)),
        escape(f"Written by statevec, with the definitions of {PAPER}."),
    ]
    return "\n\n".join(blocks) + "\n"


def _direct_effects(content: Content, name: str, rows: Sequence[Row]) -> list[str]:
    return [
        escape(
            f"Each effect is the change in a probe's score when {name} is added to training, averaged over "
            f"its references: the mixtures that it was added to. {summary(content, 'effect', rows)}"
        ),
        *_stages(content, name, rows),
        *_decisions(content, name),
        *_persistent(content, rows),
        *_spill_overs(content, name, rows),
        *_interactions(content, name),
        "### All effects",
        _table(content, rows, [("References", lambda row: str(row["references"]))]),
    ]


def _share_effects(content: Content, name: str, rows: Sequence[Row]) -> list[str]:
    text = (
        f"Each effect here is the change in a probe's score for each such share of the mixture that {name} "
        f"takes from the other datasets. {AT_THE_OTHERS_EXPENSE} {summary(content, 'effect', rows)}"
    )
    columns: list[Column] = [
        ("Share", lambda row: percent(row["share"])),
        ("Mixtures", lambda row: str(row["references"])),
    ]
    return ["### At the others' expense", escape(text), _table(content, rows, columns)]


def _stages(content: Content, name: str, rows: Sequence[Row]) -> list[str]:
    """What a reader must know where training had stages: the stage of the effects, and what is left out."""
    references = (term.reference for row in rows for term in row["contrast"].terms)
    said = []
    if staged := [content.results.label(at) for at in dict.fromkeys(references) if len(at.stages) > 1]:
        said.append(f"Here {name} was mixed into the last stage of {first_few(staged, most=5)}.")
    if any(len(state.stages) > 1 for state in content.results.states.values()):
        said.append("This card leaves out the order of training, which the study's report compares.")
    return [escape(" ".join(said))] if said else []


def _decisions(content: Content, name: str) -> list[str]:
    """Each decision's doubts and verdict, and its line on this dataset."""
    if not (decisions := list(content.decisions.values()) if content.aim else []):
        return []
    items = []
    for decision in decisions[:MOST_SETTINGS]:
        lines = (dataset_line(content, decision, each) for each in decision.datasets if each.dataset == name)
        own = (
            f"{line.label}: {sentences(f'{line.verdict}.' * bool(line.verdict), line.text)}"
            for line in lines
            if line.verdict or line.text
        )
        said = sentences(*doubt_lines(content, decision), headline(decision)[0], *own)
        items.append("- " + escape(": ".join(filter(None, [content.setting_name(decision.setting), said]))))
    return ["### Whether to add it", escape(question(content, decisions)), "\n".join(items)]


def _is_of(row: Row, name: str) -> bool:
    """Whether the dataset, at any amount, is a part of the row's effect or interaction."""
    return any(name in part.datasets for part in row["contrast"].parts)


def _persistent(content: Content, rows: Sequence[Row]) -> list[str]:
    labels = {row["datasets"] for row in rows}
    lasting = {key_of(row): row for row in content.persistent if row["datasets"] in labels}
    rule = f"significant, with one sign, from at least {PERSISTENT_SHARE:.0%} of the references"

    def share(row: Row) -> str:
        return " from ".join(persistence(lasting[key_of(row)]))

    if lasting:
        kept = [row for row in rows if key_of(row) in lasting]
        text = f"These are {rule}. The numbers are of the average, which has a test of its own."
        body = [escape(text), _table(content, kept, [("References", share)])]
    elif all(row["p"] is None for row in rows):
        body = ["Not tested."]
    elif all(row["references"] == 1 for row in rows):
        body = ["Not tested: the dataset was added to one reference only."]
    else:
        body = [escape(f"None found: no effect is {rule}.")]
    return ["### Persistent effects", *body]


def _spill_overs(content: Content, name: str, rows: Sequence[Row]) -> list[str]:
    family = content.results.dataset_family(name)
    if found := [row for row in rows if row["spill_over"]]:
        body = [
            escape(f"The dataset's family is {family}. These significant effects are on probes of another."),
            _table(
                content, found, [("Family", lambda row: content.results.probe_family(row["probe"]) or "")]
            ),
        ]
    elif all(row["p"] is None for row in rows):
        body = ["Not tested."]
    elif all(row["spill_over"] is None for row in rows):
        body = ["Not tested: the dataset and the probes need a `family` each."]
    else:
        body = [
            escape(
                f"None found: no effect on a probe outside the dataset's family, {family}, is significant."
                + uncorrected(
                    [row for row in rows if content.results.probe_family(row["probe"]) not in (None, family)]
                )
            )
        ]
    return ["### Spill-overs", *body]


def _interactions(content: Content, name: str) -> list[str]:
    rows = [row for row in content.interactions if _is_of(row, name)]
    if not rows:
        return [
            "### Interactions",
            "Not tested: no pair with this dataset has all four of the states needed.",
        ]

    def partner(row: Row) -> str:
        return content.results.label(next(p for p in row["contrast"].parts if name not in p.datasets))

    on_top = "" if rows[0]["reference"] == NONE else f", on top of {rows[0]['reference']}"
    text = (
        "An interaction is how far two datasets together differ from the sum of their effects. This one was "
        f"paired with {listed(list(dict.fromkeys(map(partner, rows))))}{on_top}. "
        f"{summary(content, 'interaction', rows)}"
    )
    found = list(filter(significant, rows))
    return [
        "### Interactions",
        escape(text),
        *[_table(content, found, [("With", partner)], "Interaction")] * bool(found),
    ]


def _conditions(content: Content) -> list[tuple[str, str]]:
    rows = conditions(content)
    if any(map(firmness, [*content.average_effects, *content.interactions])):
        rows.append(("Not firm", TERMS["not firm"]))
    if problems := content.problems:
        rows.append(("Incomplete", f"{count(len(problems), 'run')} of the study failed or had not finished"))
    about = content.results.about
    return rows + [("Warning", text) for text in (about.notes if about else ())]


def _table(content: Content, rows: Sequence[Row], more: Sequence[Column], noun: str = "Effect") -> str:
    level = content.test_column

    def probe(row: Row) -> str:
        return content.measure_name(measure_of(row)) + ", lower is better" * (row["better"] == "lower")

    def amount(row: Row) -> str:
        return str(row["datasets"])

    def setting(row: Row) -> str:
        return content.setting_name(setting_of(row))

    def test(row: Row) -> str:
        if row[level] is None:
            return ""
        return joined(probability(row[level]) + "*" * row["stars"], firmness(row))

    columns: list[Column] = []
    if len(content.settings) > 1:
        only_models_differ = len({each.model for each in content.settings}) == len(content.settings)
        columns.append(("Model" if only_models_differ else "Setting", setting))
    if any(not part.is_plain for row in rows for part in row["contrast"].parts):
        columns.append(("Amount", amount))
    columns += [("Probe", probe), *more, (f"{noun} (95% interval)", with_interval), (level, test)]
    lines = [[title for title, _ in columns], ["---"] * len(columns)]
    lines += [[escape(cell(row)) for _, cell in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
