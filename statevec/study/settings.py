"""The base of every block of settings in a study file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter
from pydantic_core import CoreSchema, core_schema


def _not_a_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value


def as_list(value: object) -> object:
    """The value, with one text alone taken for a list of it."""
    return [value] if isinstance(value, str) else value


Whole = Annotated[int, Field(ge=0), BeforeValidator(_not_a_boolean)]
Count = Annotated[int, Field(gt=0), BeforeValidator(_not_a_boolean)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_not_a_boolean)]
NotNegative = Annotated[float, Field(ge=0), BeforeValidator(_not_a_boolean)]
Share = Annotated[float, Field(ge=0, lt=1), BeforeValidator(_not_a_boolean)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])]
"""A list of names, or one name alone."""


@dataclass(frozen=True, eq=False)
class NameIn:
    """Annotates a text that must be a key of this table, as the table is when a study is read."""

    table: Mapping[str, object]

    def __get_pydantic_core_schema__(self, *_: object) -> CoreSchema:
        return core_schema.no_info_before_validator_function(
            lambda value: self._names().validate_python(value), core_schema.str_schema()
        )

    def __get_pydantic_json_schema__(self, *_: object) -> dict[str, Any]:
        return self._names().json_schema()

    def _names(self) -> TypeAdapter[str]:
        return TypeAdapter(Literal[tuple(self.table)])  # type: ignore[arg-type]


class Settings(BaseModel):
    """Frozen settings that refuse unknown keys. A field's docstring is its entry in the JSON Schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )

    not_in_key: ClassVar[frozenset[str]] = frozenset()
    """Fields that cannot change a result, or that change it only through the examples they select."""

    def for_key(self) -> dict[str, Any]:
        """What these settings add to a result's key: every value, whether it was given or is a default."""
        return self.model_dump(mode="json", exclude=set(self.not_in_key))
