"""The table of objectives."""

from statevec.corpus import Task
from statevec.training.objectives import language, nlu, sentence
from statevec.training.objectives.objective import Objective

OBJECTIVES: dict[Task, Objective] = {
    "classification": sentence.CLASSIFICATION,
    "regression": sentence.REGRESSION,
    "nlu": nlu.INTENTS_AND_SLOTS,
    "causal_lm": language.NEXT_TOKEN,
    "sft": language.ANSWER,
    "masked_lm": language.MASKED_WORD,
}
