"""How many of a table's tests are significant, why some could not be made, and the words for all that."""

from collections.abc import Sequence
from statistics import median

from statevec.analysis.findings import PERSISTENT_SHARE, Row, measure_of, nearly_significant, significant
from statevec.analysis.inference.table import ContrastTable
from statevec.report.content import Content
from statevec.report.phrasing import count, decimals, firmness, number, with_unit
from statevec.study.states import NONE

TERMS = {
    "persistent": f"Significant, with one sign, from at least {PERSISTENT_SHARE:.0%} of the references.",
    "spill-over": "Significant on a probe of another family than the dataset's own.",
    "not firm": "A close call: it passes the test for luck, and would fail a slightly stricter one.",
}
AT_THE_OTHERS_EXPENSE = (
    "What a dataset does as it takes a share from the others is a regression's slope over the mixtures. One "
    "that harms there may only help less than the others; to tell, train a mixture with it and without it."
)


def why_no_effects(content: Content) -> str:
    if not content.panels:
        return "no run has a score yet"
    if not content.trained:
        return "no trained state has a score yet" if content.results.datasets else "the study trains nothing"
    return "no two states with scores differ by just one dataset"


def why_untested(rows: Sequence[Row]) -> str:
    """Why some of these rows have no test. Empty if all have one."""
    reasons = {
        "one seed": "there is only one seed",
        "one model": "only one model has all of its states",
        "no variance": "the runs do not vary",
        "too few clean items": "training rows hold most of the test items",
        "cannot leave items out": "training rows hold test items that cannot be left out",
    }
    return " or ".join(
        reasons[note] for note in dict.fromkeys(row["note"] for row in rows) if note in reasons
    )


def terms(content: Content) -> dict[str, str]:
    """The meaning of the words that the evidence uses."""
    rows = [*content.effects, *content.average_effects, *content.interactions, *content.orders]
    used = {
        "persistent": bool(content.persistent),
        "spill-over": any(row.get("spill_over") for row in rows),
        "not firm": any(map(firmness, rows)),
    }
    words = {
        "probe": "A test that gives the model a score.",
        "seed": "One repeat of training, with other random draws.",
        "state": f"What a model was trained on. “{NONE}” is the model before training.",
        "reference": "The state that a dataset is added to. Its effect is the change that this makes.",
        "95% interval": "The range of changes that the runs are consistent with.",
        "p": "How often luck alone would give so large a change.",
    }
    if content.method == "paper":
        words["p"] += " A change is called significant if p is below 0.05."
    else:
        words["q"] = (
            "p, raised to allow for the number of tests. A change is called significant if q is below 0.05."
        )
    if content.interactions:
        words["interaction"] = "How far two datasets together differ from the sum of their effects."
    return words | {term: meaning for term, meaning in TERMS.items() if used[term]}


def summary(content: Content, noun: str, rows: Sequence[Row]) -> str:
    tested = [row for row in rows if row["p"] is not None]
    found = sum(map(significant, rows))
    why = why_untested(rows)
    if not tested:
        return f"No {noun} could be tested, because {why}."
    rule = "p < 0.05, uncorrected" if content.method == "paper" else "q < 0.05"
    untested = f" Another {len(rows) - len(tested):,} could not be tested, because {why}." if why else ""
    if found:
        verb = "is" if found == 1 else "are"
        text = f"{found:,} of {count(len(tested), noun)} {verb} significant ({rule})."
        text += " That does not show that the rest are zero." * (found < len(tested))
        return text + uncorrected(tested) + untested
    first = content.scale_of(measure_of(tested[0]))
    half = median(r["ci_high"] - r["estimate"] for r in tested if content.scale_of(measure_of(r)) == first)
    reach = with_unit("±" + number(half, decimals([half])), tested[0]["unit"])
    text = (
        f"No {noun} is significant ({rule}; {len(tested):,} tested). That does not show that there is none: "
        f"the median interval is {reach}."
    )
    return text + uncorrected(tested) + untested


def summary_with_earlier(content: Content, noun: str, rows: Sequence[Row], whole: ContrastTable) -> str:
    """How many of these rows are significant, and how many of those at earlier steps and layers."""
    if not rows:
        return ""
    text = summary(content, noun, rows)
    if elsewhere := whole.rows["p"].count() - sum(row["p"] is not None for row in rows):
        starred = (whole.rows["stars"] > 0).sum() - sum(map(significant, rows))
        text += f" Significant at earlier steps and layers: {starred:,} of {elsewhere:,}."
    return text


def star_key(content: Content, rows: Sequence[Row]) -> str:
    """Empty where nothing was tested, which the summary says."""
    if all(row["p"] is None for row in rows):
        return ""
    return f"Bold is significant: * {content.test_column} < 0.05, ** < 0.01, *** < 0.001."


def uncorrected(rows: Sequence[Row]) -> str:
    """A sentence on the estimates without a star whose intervals leave out zero, which may puzzle."""
    near = sum(map(nearly_significant, rows))
    more = " more" * any(map(significant, rows))
    return f" Before correcting for the number of tests, {near:,}{more} had p < 0.05." if near else ""
