"""The `datasets` and `train` blocks."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from statevec.study.command import TRAINER_NEEDS, as_arguments, check_placeholders, placeholders
from statevec.study.kinds.tasks import TASKS, TaskKind
from statevec.study.settings import Count, NameIn, Positive, Settings, Share, Whole
from statevec.study.sources import Source

NO_LIMIT = 2**30
"""Stands for no limit on tokens."""
UNSEEN_SLOT_VALUES = "unseen_slot_values"
"""Stands under a dataset's `tests` in place of a file."""
Batches = Literal["mixed", "by_dataset"]
# An adapter's update is a product of two small matrices, and a head starts from random weights.
_LORA_RATE, _HEADS_RATE = 2e-4, 1e-3


class Dataset(Source):
    """A training set: where its examples come from, and how it is trained and scored."""

    not_in_key = frozenset({*Source.model_fields, "group", "family", "tests", "examples", "decontaminate"})

    task: Annotated[str, NameIn(TASKS)] | None = None
    """The objective. By default it follows from the data."""
    examples: Count | Literal["all"] | None = None
    """How many examples the seed draws; by default `train.examples`."""
    held_out_examples: Whole | None = None
    """Score at most this many examples of each held-out split, the same under every seed. It may be 0."""
    weight: Positive = 1.0
    """The factor on this dataset's loss."""
    beta: Positive = 0.1
    """For `preference`, DPO's beta. A larger one keeps the model nearer to its starting weights."""
    shuffle_labels: bool = False
    """Permute the training labels, which makes the dataset a placebo."""
    decontaminate: bool = False
    """Drop the training rows that hold a test item of one of the study's probes."""
    tests: dict[str, str] = Field(default_factory=dict)
    """Further test sets by name: a file, or `unseen_slot_values` for the test rows with only new values."""
    group: str | None = None
    """The dataset's group in the `grouped` design."""
    family: str | None = None
    """The family of probes that the dataset should move; an effect on another is a spill-over."""

    @model_validator(mode="after")
    def _further_tests_are_scored(self) -> Self:
        if self.tests and self.held_out_examples == 0:
            raise ValueError("`held_out_examples: 0` would leave `tests` unscored; remove one")
        return self


class Lora(Settings):
    """A low-rank adapter, which is trained in place of the model's weights."""

    rank: Count = 8
    """The rank of each update."""
    alpha: Positive = 16.0
    """Updates are scaled by alpha over rank."""
    dropout: Share = 0.0
    """Dropout on the adapters' input."""
    modules: Annotated[tuple[str, ...], Field(min_length=1)] | Literal["all-linear"] = "all-linear"
    """The names of the modules to adapt."""


class Distil(Settings):
    """Distillation from a teacher."""

    not_in_key = frozenset({"teacher"})

    teacher: str
    """The variant whose run, on the same datasets with the same seed, is the teacher."""
    temperature: Positive = 1.0
    """Divides the teacher's and the student's logits."""


class Train(Settings):
    """How to fine-tune."""

    not_in_key = frozenset({"examples", "tokens", "gradient_checkpointing", "distil", "files"})

    examples: Count | Literal["all"] = "all"
    """How many examples the seed draws from each dataset. A smaller draw is a subset of a larger one."""
    tokens: Annotated[Count, Field(le=10**12)] | None = None
    """Scale every state's amounts so that an epoch has this many tokens. The amounts are then shares."""
    epochs: Count = 3
    """Passes over the drawn examples."""
    steps: Count | None = None
    """A fixed number of steps for every state, in place of `epochs`."""
    batch_size: Count = 32
    """Examples in a step, whatever the number of workers."""
    batches: Batches | None = None
    """Whether datasets share batches: by default `mixed` for language-model tasks, else `by_dataset`."""
    accumulation: Count = 1
    """Compute each batch in at least this many parts. A large batch is divided without it."""
    max_tokens: Count | None = None
    """Longer examples are truncated; by default the model's own limit."""
    learning_rate: Positive = 2e-5
    """AdamW's rate after the warm-up: by default 2e-5, 2e-4 with `lora`, 1e-3 with `freeze_encoder`."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """After the warm-up the rate stays, or falls to zero by the last step along a line or half a cosine."""
    warmup: Share = 0.1
    """The share of steps over which the rate rises from zero."""
    betas: tuple[Share, Share] = (0.9, 0.99)
    """AdamW's decay rates."""
    eps: Positive = 1e-8
    """AdamW's epsilon."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    """AdamW's weight decay."""
    clip: Positive | None = 1.0
    """The largest gradient norm."""
    dropout: Share | None = None
    """Dropout in the model and the heads. By default the model keeps its own and the heads take 0.1."""
    select: Literal["last", "train_loss", "dev_loss"] = "last"
    """Which model is kept as `final`."""
    select_every: Count = 6
    """Steps between two looks at the loss, for `select`."""
    precision: Literal["fp32", "bf16"] = "fp32"
    """The precision of matrix products. Trained weights stay in fp32; `lora` holds the rest in bf16."""
    freeze_encoder: bool = False
    """Train the heads only."""
    intent_head: Literal["pooled", "mean", "sum"] = "pooled"
    """What the intent head of an `nlu` dataset reads."""
    gradient_checkpointing: bool = False
    """Recompute activations in the backward pass, to save memory."""
    lora: Lora | None = None
    """Train a low-rank adapter in place of the weights."""
    distil: Distil | None = None
    """Learn from a teacher's outputs as well as from the labels."""
    command: Annotated[tuple[str, ...] | None, BeforeValidator(as_arguments)] = None
    """Your own trainer, as a list of arguments that holds "{model}", "{data}", "{seed}" and "{out}"."""
    files: tuple[str, ...] = ()
    """The files and folders that `command` reads, beyond those that are among its arguments."""

    @model_validator(mode="after")
    def _placeholders_have_values(self) -> Self:
        if self.command is not None:
            plain = (n for n, value in self if isinstance(value, int | float | str) or n == "max_tokens")
            check_placeholders(
                self.command, TRAINER_NEEDS, ["seed", *(name for name in plain if name != "examples")]
            )
        return self

    @model_validator(mode="after")
    def _rate_suits_what_is_trained(self) -> Self:
        # It stays among the unset fields, so a variant that adds or removes `lora` gets its own rate.
        if "learning_rate" not in self.model_fields_set and (self.lora or self.freeze_encoder):
            self.__dict__["learning_rate"] = _LORA_RATE if self.lora else _HEADS_RATE
        return self

    def batches_of(self, task: TaskKind) -> Batches:
        """How a dataset of this task is batched. By default it is as that task's usual trainers do."""
        return self.batches or ("mixed" if task.lm_head else "by_dataset")

    def resolved(self, context: int, tasks: Iterable[TaskKind]) -> "Train":
        """These settings as they act on these tasks, for a model that reads at most `context` tokens.

        `batches` stays None only where it differs between the tasks.
        """
        ways = {self.batches_of(task) for task in tasks}
        return self.model_copy(
            update={
                "max_tokens": min(self.max_tokens or context, context),
                "batches": ways.pop() if len(ways) == 1 else self.batches,
            }
        )

    def passed(self) -> dict[str, Any]:
        """The settings that reach `command` through its placeholders."""
        return self.model_dump(include=set(placeholders(self.command or ())))

    def as_read(self) -> "Train":
        """These settings as statevec itself acts on them.

        For a command it only lists one epoch's rows, shuffled one by one, and scores the held-out splits.
        """
        if not self.command:
            return self
        scoring = {
            name: value for name, value in self.passed().items() if name in ("max_tokens", "precision")
        }
        listing = {"examples": self.examples, "epochs": 1, "batch_size": 1, "batches": "mixed"}
        return Train(**listing | {"max_tokens": NO_LIMIT} | scoring)

    @model_validator(mode="after")
    def _one_way_to_fix_compute(self) -> Self:
        if self.tokens and self.steps:
            raise ValueError("`tokens` and `steps` each fix how long a state trains; remove one")
        return self

    @model_validator(mode="after")
    def _one_way_to_freeze(self) -> Self:
        if self.freeze_encoder and self.lora:
            raise ValueError("`freeze_encoder` trains the heads alone, and `lora` an adapter too; remove one")
        return self

    @property
    def holds_base_in_bf16(self) -> bool:
        """Whether the model's matrices are held in bf16: they are then neither trained nor saved."""
        return self.precision == "bf16" and self.lora is not None

    def for_preparing(self) -> dict[str, Any]:
        """All that preparing a dataset reads of these settings, so that variants share the result."""
        read = {"max_tokens", "select", "freeze_encoder", "gradient_checkpointing", "lora"}
        return self.model_dump(mode="json", include=read) | {"distil": self.distil is not None}
