"""The settings that a task declares for itself, and --task.options gives."""

import math
import re
from typing import Any, Generic

from cot_jax.config.fields import Spec, Value
from cot_jax.config.schema import TaskConfig
from cot_jax.errors import UserError, unknown


class Option(Generic[Value]):
    """A class attribute of a task, such as `largest = Option(40, "The largest number.")`.

    On a task it reads as the value in `--task.options='largest=90'`, or else as its default.
    """

    def __init__(
        self, default: Value, text: str = "", *, least: float = -math.inf, most: float = math.inf
    ) -> None:
        if type(default) not in (bool, int, float, str):
            raise UserError(f"an option's default is a bool, int, float or str, not {default!r}")
        self._spec = Spec(default, text, least, most, choices=(), may_change=False)
        self.__doc__ = text

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, task: Any, _: type | None = None) -> Value:
        if task is None:
            return self  # type: ignore[return-value]
        value = self._spec.convert(self._given(task.config))
        self._spec.check(f"task.options={self._name}", value)
        vars(task)[self._name] = value  # Found first from now on.
        return value

    def _given(self, config: TaskConfig) -> Any:
        return given_options(config).get(self._name, self._spec.default)


class Share(Option[float]):
    """A share of the sampled problems, which is none by default."""

    def __init__(self, text: str) -> None:
        super().__init__(0.0, text, least=0, most=1)


class MixOption(Share):
    """A share that --task.mix also sets."""

    def _given(self, config: TaskConfig) -> Any:
        value = self._spec.convert(given_options(config).get(self._name, config.mix))
        if config.mix and value != config.mix:
            raise UserError(f"--task.mix={config.mix} is another name for {self._name}={value}")
        return value


def given_options(config: TaskConfig) -> dict[str, str]:
    """The values in --task.options, as text."""
    given = {}
    for pair in filter(None, re.split(r"[,\s]+(?=\w+\s*=)", config.options.strip(", "))):
        name, equals, value = map(str.strip, pair.partition("="))
        if not equals or name in given:
            raise UserError(f"--task.options takes NAME=VALUE, once each, not {config.options!r}")
        given[name] = value
    return given


def check_options(config: TaskConfig, tasks: list[Any]) -> None:
    """Refuses an option that none of the tasks has, and a value that one does not take."""
    declared = _declared(tasks)
    for name in given_options(config).keys() - {name for _, name in declared}:
        if not declared:
            raise UserError(f"the task {config.name} has no options, so none named {name!r}")
        raise unknown(f"option of {config.name}", name, {name for _, name in declared})
    for task, name in declared:
        getattr(task, name)


def options_of(tasks: list[Any]) -> str:
    """The part of a mixture's --task.options that concerns some of its tasks."""
    given, names = given_options(tasks[0].config), {name for _, name in _declared(tasks)}
    return ",".join(f"{name}={value}" for name, value in given.items() if name in names)


def merged_options(stored: TaskConfig, given: TaskConfig) -> str:
    """The given options, and the stored ones that they do not name."""
    values = given_options(stored) | given_options(given)
    return ",".join(f"{name}={value}" for name, value in values.items())


def _declared(tasks: list[Any]) -> list[tuple[Any, str]]:
    return [
        (task, name)
        for task in tasks
        for name in dir(type(task))
        if isinstance(getattr(type(task), name, None), Option)
    ]
