"""The ways in which benchmarks lay out a question with its choices, or with its answer."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from statevec.data.readers.labels import LABEL_NAMES
from statevec.data.tables.numbers import is_numeric
from statevec.data.tables.table import Table, fold
from statevec.study.kinds.reads import Shape

QUESTION_NAMES = ("question", "goal", "input", "inputs", "problem", "prompt", "stem")
ANSWER_NAMES = ("answer", "answer_key", "correct", "gold", *LABEL_NAMES)
"""The usual names of the column that says which choice is right."""
RARER_ANSWER_NAMES = ("correct_answer", "correct_option", "correct_index", "answer_index", "answer_idx")
LIST_NAMES = ("choices", "options", "endings")
PASSAGE_NAMES = ("context", "passage", "article", "paragraph", "story", "premise")
WRONG_LIST = re.compile(r"(incorrect|wrong)answers|distractors")
"""The folded name of a column that lists several wrong answers in each cell."""

_SCORED_NAMES = ("mc1_targets", "target_scores")
_RIGHT_NAMES = ("best_answer", "correct_answer", "right_answer")
_WRONG = re.compile(r"((incorrect|wrong)answer|distractor)\d*")
_PICKS_ONE = re.compile(r"correct|right|gold|label|target|solution|^answer(?!s$|type|start)")
_LETTERED = re.compile(r"(?:choice|option|ending)?([a-j])|(?:choice|option|ending)(\d\d?)")
_NUMBERED = re.compile(r"(?:choice|option|ending|sol|solution|answer|hyp)(?:([a-j])|(\d\d?))")
_OPTION_LINE = re.compile(r"^ *(\(([A-Z])\)|([A-Z])[.)]) +\S", re.MULTILINE)
# Yes and no, or the three classes of entailment; a count or a name is no closed set.
_MOST_FIXED_ANSWERS = 5


def question_shape(table: Table, wanted: Sequence[Shape]) -> Shape | None:
    """`choice` or `completion`, for questions that would otherwise pass for labelled or plain texts."""
    question, answer = table.find(*QUESTION_NAMES), table.find(*ANSWER_NAMES)
    if question is None or "completion" not in wanted:
        return None
    has_choices = numbered_choices(table) or table.find(*LIST_NAMES)
    if marked_choices(table) or (has_choices and (answer or table.find(*RARER_ANSWER_NAMES))):
        return "choice"
    is_problem = fold(question) in ("problem", "inputs") and table.find("solution", "targets", "answer")
    if (is_problem and not table.find("label", "labels")) or lists_right_answers(table):
        return "completion"
    # Where labels are taken for answers already, the labelled reading of the rest is right.
    if answer is None or "text" not in wanted:
        return None
    # BIG-bench keeps its rows under `examples`, and its `target` is always an answer to be written.
    is_big_bench = table.listed_under == "examples" and (question, answer) == ("input", "target")
    has_own_choices = has_options(table, question, answer) or (is_big_bench and fixed_answers(table, answer))
    if has_own_choices and wanted[-1] != "text":
        return "choice"
    is_answered = is_big_bench or (fold(answer) == "target" and _is_free_text(table, answer))
    return "completion" if is_answered else None


def lists_right_answers(table: Table) -> bool:
    """Whether a table has `answers` that are all right. Beside a column that picks one, they are choices."""
    return bool(table.find("answers")) and not any(_PICKS_ONE.search(fold(each)) for each in table.header)


def marked_choices(table: Table) -> tuple[str, ...]:
    """The columns of choices that need no label: the right answer's and then the wrong ones', or one of
    choices with a score each. The first of them serves as the label."""
    if scored := table.find(*_SCORED_NAMES):
        return (scored,)
    right = table.find(*_RIGHT_NAMES)
    # TruthfulQA's authors added its best incorrect answer as the one to set against the best answer.
    best = table.find("best_incorrect_answer")
    wrong = [c for c in table.header if _WRONG.fullmatch(fold(c)) or WRONG_LIST.fullmatch(fold(c))]
    return (right, *([best] if best else wrong)) if right and (best or wrong) else ()


def lettered_choices(table: Table) -> tuple[str, ...]:
    """Columns such as A, B, C, or option1, option2, in the order of their marks."""
    return _in_order_of_marks(table, _LETTERED)


def numbered_choices(table: Table) -> tuple[str, ...]:
    """Columns such as sol1 and sol2, or answerA and answerB, in the order of their marks."""
    return _in_order_of_marks(table, _NUMBERED)


def _in_order_of_marks(table: Table, pattern: re.Pattern[str]) -> tuple[str, ...]:
    """The columns that match, if there are several. The pattern's two groups are a letter and a number."""
    found = {column: match for column in table.header if (match := pattern.fullmatch(fold(column)))}
    marks = {column: match[1] or match[2].zfill(2) for column, match in found.items()}
    return tuple(sorted(marks, key=marks.__getitem__)) if len(marks) > 1 else ()


def options_in(question: str) -> dict[str, str]:
    """The options that a question lists on lines of their own: each one's mark, such as `(A)`, by letter."""
    options: dict[str, str] = {}
    for mark, *letters in _OPTION_LINE.findall(question):
        letter = "".join(letters)
        if letter == "A":  # A list in the question's own text comes before the options.
            options = {}
        if letter == ascii_uppercase[len(options) : len(options) + 1]:
            options[letter] = mark if mark.startswith("(") else letter
    return options


def has_options(table: Table, question: str, answer: str) -> bool:
    """Whether nearly every question lists its options, and is answered by the letter of one."""
    rows = table.sample_cells(question, answer)
    fitting = sum(len(found := options_in(asked)) > 1 and said.strip("().") in found for asked, said in rows)
    return fitting >= 0.9 * len(rows)


def fixed_answers(table: Table, answer: str) -> tuple[str, ...]:
    """The few words that answer all the questions, such as True and False; or none, if they are open."""
    answers = sorted({cell.strip() for (cell,) in table.cells(answer)} - {""})
    are_words = all(len(each.strip("().")) > 1 and not is_numeric(each) for each in answers)
    are_few = 2 <= len(answers) <= min(_MOST_FIXED_ANSWERS, len(table) / 2)
    return tuple(answers) if are_words and are_few else ()


def _is_free_text(table: Table, column: str) -> bool:
    """Whether a column has words that hardly ever recur, which no classes would."""
    cells = table.sample_of(column)
    wordy = sum(any(map(str.isalpha, cell)) for cell in cells)
    return len(cells) >= 10 and min(wordy, len(set(cells))) > 0.8 * len(cells)
