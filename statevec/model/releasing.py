"""Freeing the models that a piece of work loaded, so that a warm worker starts its next one empty."""

import gc
import traceback
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

from torch import nn

from statevec.common.errors import StatevecError

P = ParamSpec("P")
R = TypeVar("R")

_WATCHED: ContextVar[list[weakref.ref[nn.Module]]] = ContextVar("watched")


def watch(module: nn.Module) -> None:
    """Have the `releasing_models` around this call, if there is one, see to it that the module is freed."""
    _WATCHED.get([]).extend(map(weakref.ref, module.modules()))


def releasing_models(work: Callable[P, R]) -> Callable[P, R]:
    """The function, after which no model that it loaded stays in memory, whether it returns or raises.

    An error's frames hold their variables, so its traceback is kept as text. The garbage collector is
    slow, and so runs only if a cycle of references has kept some model alive.
    """

    @wraps(work)
    def releasing(*arguments: P.args, **options: P.kwargs) -> R:
        watched: list[weakref.ref[nn.Module]] = []
        outer = _WATCHED.set(watched)
        try:
            return work(*arguments, **options)
        except Exception as error:
            if not isinstance(error, StatevecError):
                error.add_note("\nFirst raised as:\n" + "".join(traceback.format_exception(error)).rstrip())
            error.__cause__ = error.__context__ = error.__traceback__ = None
            raise
        finally:
            _WATCHED.reset(outer)
            if any(module() is not None for module in watched):
                gc.collect()

    return releasing
