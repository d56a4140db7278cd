"""The `probes` and `probing` blocks."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from statevec.common.corpus import Kind
from statevec.common.errors import InputError
from statevec.common.metrics import METRICS, Metric
from statevec.grading.checks import CheckName
from statevec.study.command import SERVER_NEEDS, as_arguments, check_placeholders
from statevec.study.judge import Judge
from statevec.study.kinds.probes import PROBE_KINDS
from statevec.study.settings import Count, NameIn, NotNegative, Positive, Settings, Whole, as_list
from statevec.study.sources import Source

Pooling = Literal["cls", "mean", "last"]
Layer = Literal["last"] | Whole


class Sizes(Settings):
    """At most this many examples of each split, by a fixed draw."""

    train: Count | Literal["all"] | None = None
    dev: Count | Literal["all"] | None = None
    test: Count | Literal["all"] | None = None


class Method(Settings):
    """How a probe reads a model. `probing` sets these for all probes, and a probe may override them."""

    pooling: Pooling | None = None
    """How tokens become a sentence vector: by default `cls` for an encoder and `last` for a decoder."""
    layers: tuple[Layer, ...] = ("last",)
    """The layers to probe; 0 is the embedding layer."""
    sizes: Sizes = Sizes()
    """By default all of a user's data, and 10,000 / 1,000 / 1,000 sentences of built-in SentEval."""
    l2: tuple[Positive, ...] = (1e-5, 1e-4, 1e-3, 1e-2)
    """Penalties on the mean loss of a logistic probe; the dev split chooses one."""
    max_tokens: Count | None = None
    """Longer inputs are truncated; by default the model's own limit."""
    precision: Literal["fp32", "bf16"] = "fp32"
    """The precision of the forward pass."""

    @field_validator("layers", "l2")
    @classmethod
    def _are_distinct(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        if not values or len(set(values)) < len(values):
            raise ValueError("give a list of at least one value, with none twice")
        return values


class Probing(Method):
    """How and when to probe, for all probes."""

    steps: tuple[str, ...] = ("final",)
    """When to probe each run: `final`, `epoch:N`, `step:N`."""
    server: Annotated[tuple[str, ...] | None, BeforeValidator(as_arguments)] = None
    """Your own server for generated answers, as a list of arguments that holds "{model}" and "{port}"."""

    @field_validator("server")
    @classmethod
    def _placeholders_have_values(cls, server: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if server is not None:
            check_placeholders(server, SERVER_NEEDS)
        return server


class OwnMetric(Settings):
    """A metric that a custom probe returns."""

    unit: str
    """What the score is measured in. In `points`, a share from 0 to 1 is shown as 0 to 100."""
    higher_is_better: bool = True
    """The direction of the metric."""

    @property
    def metric(self) -> Metric:
        return Metric(self.unit, self.higher_is_better)


def _names_a_file_and_a_function(function: str) -> str:
    file, _, name = function.rpartition(":")
    if not file or not name.isidentifier():
        raise ValueError("give a file and a function in it, as `my_probe.py:score`")
    return function


Function = Annotated[str, AfterValidator(_names_a_file_and_a_function)]


class OwnCheck(Settings):
    """A check of generated answers that you write yourself. Give one of the two keys."""

    regex: str | None = None
    """A regular expression whose first match, or that match's group, is the model's answer."""
    function: Function | None = None
    """`file.py:name` of a function from the text, the right answers and the question to true or false."""

    @model_validator(mode="after")
    def _is_one_that_works(self) -> "OwnCheck":
        if bool(self.regex) == bool(self.function):
            raise ValueError("give either `regex` or `function`")
        try:
            re.compile(self.regex or "")
        except re.error as error:
            raise ValueError(f"the regular expression is not valid: {error}") from None
        return self


class Probe(Source, Method):
    """A probe: where its examples come from, and how it scores a checkpoint."""

    not_in_key = frozenset(
        {
            *Source.model_fields,
            "family",
            "meaning",
            "sizes",
            "function",
            "files",
            "several_answers",
            "harness",
            "limit",
        }
    )

    kind: Annotated[str, NameIn(PROBE_KINDS)] | None = None
    """The kind of probe. By default it follows from the data."""
    family: str | None = None
    """The probe's family, for spill-overs. Built-in probes have one already."""
    meaning: str | None = None
    """A few plain words on what the probe measures, for the report. Built-in probes have them already."""
    conditional: bool = False
    """Also score what the layer adds to the embedding layer."""
    decodability: bool = False
    """Also measure how hard the information is to decode."""
    loss_threshold: Positive | None = None
    """The loss in bits that `decodability` asks a probe to reach; by default half the labels' entropy."""
    target: Literal["upos", "xpos", "relation"] | None = None
    """What an edge probe predicts; by default `upos`."""
    rank: Count = 128
    """The most dimensions into which a structural or depth probe projects."""
    shots: Whole | None = None
    """How many solved examples go before each question: the same for all, unless `harness` draws them."""
    chat_template: bool | None = None
    """Whether questions are asked in the model's chat template. By default only `generation` does so."""
    enable_thinking: bool | None = None
    """Whether the chat template has the model reason before it answers. It implies `chat_template: true`."""
    check: CheckName | OwnCheck | None = None
    """How an answer is checked: by default `choice` for choices, `number` for numbers, else `exact`."""
    judge: Judge | None = None
    """A model that grades the answers, in place of a check. The file may then have prompts alone."""
    samples: Count = 1
    """How many answers are drawn for each question. They give its mean outcome, and pass@k."""
    temperature: NotNegative = 0.0
    """The temperature at which answers are drawn; 0 is greedy."""
    max_new_tokens: Count | None = None
    """A generated answer is cut off at this many tokens. By default, reasoning and any answer fit."""
    stop: Annotated[tuple[Annotated[str, Field(min_length=1)], ...] | None, BeforeValidator(as_list)] = None
    """Texts at which a generated answer ends. By default an empty line, after shots in plain text."""
    several_answers: bool = True
    """Whether a list in the column of answers gives several right ones. If false, it is the answer."""
    harness: Annotated[str, Field(min_length=1)] | None = None
    """A task, group or tag of lm-evaluation-harness, or a `.yaml` file relative to the study file."""
    limit: Count | None = None
    """Only the first so many documents of each task of the harness."""
    function: Function | None = None
    """A custom probe's function, as `file.py:name`; the file is relative to the study file."""
    files: tuple[str, ...] = ()
    """The files and folders that its function or check reads, beyond those whose paths it spells out."""
    metrics: dict[str, OwnMetric] = Field(default_factory=dict)
    """The unit and direction of each metric that a custom probe returns, other than the built-in ones."""

    @model_validator(mode="before")
    @classmethod
    def _kind_follows_from_its_keys(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("kind") is None:
            for name, kind in PROBE_KINDS.items():
                if any(map(values.get, kind.implied_by)):
                    return {**values, "kind": name}
        return values

    @model_validator(mode="before")
    @classmethod
    def _thinking_is_set_in_the_template(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("enable_thinking") is None:
            return values
        if values.get("chat_template") is False:
            raise ValueError("`enable_thinking` is a variable of the chat template; remove `chat_template`")
        return {**values, "chat_template": True}

    @field_validator("metrics")
    @classmethod
    def _are_not_built_in(cls, metrics: dict[str, OwnMetric]) -> dict[str, OwnMetric]:
        for name in metrics:
            if name in METRICS:
                raise ValueError(
                    f"{name!r} is a built-in metric; return it undeclared, or choose another name"
                )
        return metrics

    @model_validator(mode="after")
    def _has_a_function_to_call(self) -> "Probe":
        if self.kind and "function" in PROBE_KINDS[self.kind].settings and self.function is None:
            raise ValueError(f"a {self.kind} probe needs `function: file.py:name`")
        return self

    @model_validator(mode="after")
    def _can_be_drawn_and_graded(self) -> "Probe":
        if self.check and self.judge:
            raise ValueError(
                "give either `check` or `judge`; a second probe on the file grades the same answers"
            )
        if self.samples > 1 and not self.temperature:
            raise ValueError("greedy `samples` would all be the same; add a `temperature`, such as 0.6")
        return self

    def _check_origin(self) -> None:
        if (self.kind == "harness") != (self.harness is not None):
            raise ValueError("`harness: TASK` and `kind: harness` go together, and the task alone is enough")
        if self.harness is None:
            super()._check_origin()
        elif given := self.model_dump(exclude_defaults=True, include=set(Source.model_fields)):
            raise ValueError(f"a task of the harness brings its own data, so leave out `{next(iter(given))}`")

    def check_keys(self, kind: Kind) -> None:
        """Refuse a key that this kind of probe would ignore. The kind may be known only from the data.

        The keys of `probing` are let through, since they are set for probes of all kinds at once.
        """
        for_all = {*Source.model_fields, *Method.model_fields, "kind", "family", "meaning", "files"}
        for key in self.model_dump(exclude_defaults=True, exclude=for_all):
            kinds = [name for name, each in PROBE_KINDS.items() if key in each.settings]
            if kind not in kinds:
                raise InputError(
                    f"`{key}` applies to probes of kind {', '.join(kinds)}, and this one is {kind}; "
                    "remove the key or set `kind`"
                )
        if self.files and not self.own_function:
            raise InputError("`files` lists what your own function reads, and this probe has none; remove it")
        if self.loss_threshold and not self.decodability:
            raise InputError("`loss_threshold` applies only with `decodability: true`")

    @property
    def own_function(self) -> str | None:
        """The user's function that this probe calls, to score a checkpoint or to check an answer."""
        return self.check.function if isinstance(self.check, OwnCheck) else self.function

    def under(self, probing: Probing) -> "Probe":
        """This probe, with the study's `probing` for whatever it does not set itself."""
        inherited = set(Method.model_fields) - self.model_fields_set
        return self.model_copy(update={name: getattr(probing, name) for name in inherited})


def is_task_file(task: str) -> bool:
    """Whether a probe's `harness` is a user's own file, and not a name in the harness's catalogue."""
    return task.lower().endswith((".yaml", ".yml"))


def declared_metrics(probes: Mapping[str, Mapping[str, Any]]) -> dict[str, Metric]:
    """The metrics that custom probes declare, from the `probes` block of a resolved study."""
    declared: dict[str, Metric] = {}
    for probe, settings in probes.items():
        for name, values in settings.get("metrics", {}).items():
            metric = OwnMetric.model_validate(values).metric
            if declared.setdefault(name, metric) != metric:
                raise InputError(
                    f"probes.{probe}.metrics.{name}: another probe gives this metric another unit or "
                    "direction; rename one of them"
                )
    return declared
