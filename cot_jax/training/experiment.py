"""A config together with its task."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from cot_jax.config.schema import Config
from cot_jax.errors import UserError
from cot_jax.models.pretrained.source import read_vocabulary
from cot_jax.pencil.trace import words
from cot_jax.pencil.vocabulary import Vocabulary
from cot_jax.tasks.registry import make_task
from cot_jax.tasks.task import Task

_OPEN = ("model.context", "model.precision")  # What a pretrained model does not fix.


@dataclasses.dataclass(frozen=True)
class Experiment:
    """What to train. `load_experiment` makes one."""

    name: str
    scale: str
    config: Config
    task_class: type[Task] | None = None  # A user's own; otherwise the config names a built-in.
    chosen: frozenset[str] = frozenset()  # The settings that the user gave, as against defaults.

    @functools.cached_property
    def task(self) -> Task:
        return make_task(self.config, self.task_class)

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        if self.config.model.pretrained:
            return read_vocabulary(self.config.model.pretrained)
        return Vocabulary(words(self.task.vocabulary()))

    def replace(self, settings: Mapping[str, Any]) -> "Experiment":
        """A copy with other settings, given by flag name: `{"train.steps": 500}`."""
        config = self.config.replace(settings)
        if config.model.pretrained or self.config.model.pretrained:
            was, now = self.config.settings(), config.settings()
            for name in settings:
                fixed = name.startswith(("model.", "train.tune")) and name not in _OPEN
                if fixed and was[name] != now[name]:
                    raise UserError(
                        f"with a pretrained model, other settings follow from {name}; "
                        "give it to load_experiment"
                    )
        return dataclasses.replace(self, config=config, chosen=self.chosen.union(settings))

    def with_defaults(self, settings: Mapping[str, Any]) -> "Experiment":
        """As `replace`, for values that the user did not choose."""
        return dataclasses.replace(self, config=self.config.replace(settings))
