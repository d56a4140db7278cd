"""The behavioural probes beside plain transformers, one sentence at a time."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from statevec.common.corpus import Choice, Completion, Corpus, FillInTheBlank, MinimalPair, Text
from statevec.common.errors import InputError
from statevec.data.load import load_probe
from statevec.probes.measure import measure, prepare_probe
from statevec.study.models import Model
from statevec.study.probing import Probe
from tests.models import DISTILGPT2, SMOLLM, TINY_BERT

PAIRS = [
    MinimalPair("The cats sleep.", "The cats sleeps."),
    MinimalPair("The cats sleep on the mat.", "The cats sleep on mat the."),
    MinimalPair("Who did Anna see?", "Who did Anna see him?"),
    MinimalPair("Him saw she.", "She saw him."),
    MinimalPair("Yes, naïvely 🙂", "Yes"),
    MinimalPair("The cats sleep.", "The cats sleep."),
]
# Each question, with the prompt and the continuations that it should be read as.
QUESTIONS = [
    (
        Choice("The capital of France is", ("Rome", "Paris", "a kind of cheese"), 1),
        "The capital of France is",
        " ",
    ),
    (Choice("Two and two make ", ("four", "seventeen and a half"), 1), "Two and two make", " "),
    (Choice("Which is a colour?\n", ("Blue", "Blue whale", "Tuesday"), 0), "Which is a colour?", "\n"),
]
TEXTS = [Text("It rains all day."), Text("It rains, so we stay at home and read."), Text("No")]


def prepared(kind, examples, path=DISTILGPT2, **settings):
    return prepare_probe(
        "P", kind, Corpus({"test": examples}), Probe(path="unused", **settings), Model(path=path)
    )


@pytest.fixture(scope="module", params=[DISTILGPT2, pytest.param(SMOLLM, marks=pytest.mark.slow)])
def both(request):
    """Our scores by kind and metric, and the plain log-probability of a continuation with its token count."""
    path = request.param
    examples = {"minimal_pairs": PAIRS, "multiple_choice": [q for q, *_ in QUESTIONS], "loss": TEXTS}
    probes = [prepared(kind, some, path) for kind, some in examples.items()]
    ours = {
        (probes[index].kind, score.metric): score
        for index, scores in measure(Model(path=path), 0, probes, "cpu")
        for score in scores
    }
    tokenizer = AutoTokenizer.from_pretrained(path)
    model = AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32, attn_implementation="eager")

    @torch.no_grad()
    def plain(continuation, prompt="", end=False):
        before = [tokenizer.bos_token_id, *tokenizer.encode(prompt, add_special_tokens=False)]
        after = tokenizer.encode(continuation, add_special_tokens=False) + [tokenizer.eos_token_id] * end
        labels = torch.tensor([[-100] * len(before) + after])
        return -len(after) * model(torch.tensor([before + after]), labels=labels).loss.item(), len(after)

    return ours, plain, path


def test_a_choice_in_a_blank_is_scored_with_the_rest_of_its_sentence(both):
    _, plain, path = both
    questions = [
        FillInTheBlank("The _ are asleep.", ("cat", "cats"), 1, (4, 5)),
        FillInTheBlank("___ is asleep.", ("She", "They"), 0, (0, 3)),
        FillInTheBlank('He said "_" twice.', ("no", "of"), 0, (9, 10)),
    ]
    sentences = [
        ("The cats are asleep.", "The cat are asleep."),
        ("She is asleep.", "They is asleep."),
        ('He said "no" twice.', 'He said "of" twice.'),
    ]
    [(_, scores)] = measure(Model(path=path), 0, [prepared("multiple_choice", questions, path)], "cpu")
    margins = next(score for score in scores if score.metric == "likelihood_margin").items.x
    assert margins == pytest.approx(
        [plain(right)[0] - plain(wrong)[0] for right, wrong in sentences], abs=1e-3
    )
    assert (margins > 0).all()


def test_minimal_pairs_match_item_for_item(both):
    ours, plain, _ = both
    margins = np.array([plain(pair.good)[0] - plain(pair.bad)[0] for pair in PAIRS])
    assert (margins > 0).any() and (margins < 0).any() and margins[-1] == 0
    assert ours["minimal_pairs", "likelihood_margin"].items.x == pytest.approx(margins, abs=1e-3)
    assert ours["minimal_pairs", "accuracy"].items.x.tolist() == (margins > 0).tolist()
    assert ours["minimal_pairs", "accuracy"].value == pytest.approx(100 * (margins > 0).mean())


@pytest.mark.slow
def test_blimp_matches_item_for_item(both, data_dir):
    _, plain, path = both
    settings = [
        Probe(builtin=f"blimp/{file.stem}", sizes={"test": 3}) for file in data_dir.glob("blimp/*.jsonl")
    ]
    pairs = [pair for one in settings for pair in load_probe("P", one, data_dir).corpus.splits["test"]]
    [(_, [accuracy, margin])] = measure(Model(path=path), 0, [prepared("minimal_pairs", pairs, path)], "cpu")
    margins = np.array([plain(pair.good)[0] - plain(pair.bad)[0] for pair in pairs])
    assert margin.items.x == pytest.approx(margins, abs=1e-3)
    assert accuracy.items.x.tolist() == (margins > 0).tolist()


def test_multiple_choice_matches_item_for_item(both):
    ours, plain, _ = both
    margins, by_character = [], []
    for question, prompt, gap in QUESTIONS:
        values = np.array([plain(gap + choice, prompt)[0] for choice in question.choices])
        margins.append(values[question.answer] - np.delete(values, question.answer).max())
        by_character.append((values / [len(c) for c in question.choices]).argmax() == question.answer)
    assert ours["multiple_choice", "likelihood_margin"].items.x == pytest.approx(margins, abs=1e-3)
    assert ours["multiple_choice", "accuracy"].items.x.tolist() == [margin > 0 for margin in margins]
    assert ours["multiple_choice", "accuracy_per_character"].items.x.tolist() == by_character


def test_held_out_loss_is_the_mean_over_all_tokens(both):
    ours, plain, _ = both
    sums, counts = np.array([plain(text.text, end=True) for text in TEXTS]).T
    assert ours["loss", "loss"].items.x == pytest.approx(-sums, abs=1e-3)
    assert ours["loss", "loss"].items.y.tolist() == counts.tolist()
    assert ours["loss", "loss"].value == pytest.approx(-sums.sum() / counts.sum(), abs=1e-4)


def test_held_out_loss_scores_only_the_completion():
    probe = prepared("loss", [Completion("The capital of France is", "Paris")])
    targets = probe.inputs.data.queries.targets
    assert AutoTokenizer.from_pretrained(DISTILGPT2).decode(targets) == " Paris<|endoftext|>"


def test_ties_and_cut_texts_are_counted():
    assert "1 of 6 items" in prepared("minimal_pairs", PAIRS).notes[0]
    assert "1 of 3 examples are cut at 8 tokens" in prepared("loss", TEXTS, max_tokens=8).notes[0]


@pytest.mark.parametrize(
    ("kind", "examples", "settings", "message"),
    [
        ("minimal_pairs", PAIRS, {"path": TINY_BERT}, "is an encoder"),
        ("loss", TEXTS, {"path": TINY_BERT}, "is an encoder"),
        ("minimal_pairs", PAIRS[:2], {"max_tokens": 6}, "1 of 2 items .* pass the limit of 6 tokens"),
        ("minimal_pairs", [MinimalPair("Fine.", "")], {}, "alternative with no tokens"),
        ("multiple_choice", [Choice("Why?", ("So", ""), 0)], {}, "alternative with no tokens"),
        ("multiple_choice", [Choice("Why?", ("So",), 0)], {}, "fewer than two choices"),
    ],
)
def test_bad_input_is_refused_before_any_weights_are_read(kind, examples, settings, message):
    with pytest.raises(InputError, match=message):
        prepared(kind, examples, **settings)
