"""A config together with its parts."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from typing import Any

from jax.sharding import Mesh

from cot_jax.config.schema import Config
from cot_jax.data.blocks import Blocks
from cot_jax.data.digests import digests
from cot_jax.errors import UserError
from cot_jax.models.export import Export, find_folder, load_export
from cot_jax.models.origin import Origin, WarmStart
from cot_jax.models.pretrained.origin import Pretrained
from cot_jax.models.pretrained.source import has_own_head
from cot_jax.models.transformer import Transformer
from cot_jax.nn.attention.backends import Backend
from cot_jax.pencil.vocabulary import Vocabulary
from cot_jax.tasks.registry import make_task, tokens_of
from cot_jax.tasks.task import Task
from cot_jax.training.parts import Parts
from cot_jax.training.step import Trainer

_logger = logging.getLogger(__name__)
_OPEN = ("model.context", "model.precision")  # What a trained model does not fix.


@dataclasses.dataclass(frozen=True)
class Experiment:
    """What to train. `load_experiment` makes one."""

    name: str
    scale: str
    config: Config
    parts: Parts = dataclasses.field(default_factory=Parts)
    chosen: frozenset[str] = frozenset()  # The settings that the user gave, as against defaults.
    # The same at the small scale, if the scale is open until JAX starts and finds only a CPU.
    on_cpu: "Experiment | None" = dataclasses.field(default=None, repr=False)
    start: Export | None = dataclasses.field(default=None, repr=False, compare=False)

    @functools.cached_property
    def task(self) -> Task:
        return make_task(self.config, self.parts.task)

    @functools.cached_property
    def origin(self) -> Origin:
        if self.start:
            return WarmStart(self.start)
        if not self.config.model.pretrained:
            return Origin(self.parts.network or Transformer)
        if self.parts.network:
            raise UserError("--model.pretrained has the stock network; leave out your own")
        return Pretrained(self.config)

    @functools.cached_property
    def vocabulary(self) -> Vocabulary:
        return self.origin.vocabulary(lambda: tokens_of(self.task))

    @functools.cached_property
    def digests(self) -> dict[str, Any]:
        return digests(self.blocks())

    def blocks(self) -> Blocks:
        """The maker of its training rows."""
        return Blocks(self.config, self.task, self.vocabulary, self.parts.source)

    def trainer(self, mesh: Mesh, backend: Backend | None = None) -> Trainer:
        """Its compiled functions."""
        return Trainer(self.config, self.vocabulary, mesh, backend, self.origin, self.parts)

    def replace(self, settings: Mapping[str, Any]) -> "Experiment":
        """A copy with other settings, given by flag name: `{"train.steps": 500}`."""
        try:
            changed = self._replaced(settings)
        except UserError:
            if self.on_cpu is None:
                raise
            return self.on_cpu.replace(settings)  # Only the small scale can take them.
        try:
            return dataclasses.replace(
                changed, on_cpu=self.on_cpu and self.on_cpu.replace(settings)
            )
        except UserError:
            return dataclasses.replace(changed, on_cpu=None)

    def _replaced(self, settings: Mapping[str, Any]) -> "Experiment":
        config = self.config.replace(settings)
        if bool(config.rl.group) != bool(self.config.rl.group):
            raise UserError("other settings follow from rl.group; give it to load_experiment")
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

    def warmed(self) -> "Experiment":
        """With the model of --train.init_from read, and its architecture taken over."""
        source = self.config.train.init_from
        if not source or self.start:
            return self
        start = load_export(find_folder(source), self.parts.network)
        if self.parts.network not in (None, start.network):
            raise UserError(f"{source} has the stock network, so your own cannot start from it")
        ours, theirs = self.config.settings(), start.config.settings()
        names = [name for name in theirs if name.startswith("model.") and name != "model.precision"]
        for name in self.chosen.intersection(names).difference(_OPEN):
            if ours[name] != theirs[name]:
                raise UserError(f"--{name} is {theirs[name]} in {source}, and cannot be changed")
        inherited = {name: theirs[name] for name in names if name not in self.chosen}
        return dataclasses.replace(self.with_defaults(inherited), start=start)

    def untied(self) -> "Experiment":
        """With a readout of its own if the pretrained model's files have one, as transformers."""
        model = self.config.model
        is_open = model.pretrained and model.tied and not self.start
        if not (is_open and "model.tied" not in self.chosen and has_own_head(model.pretrained)):
            return self
        _logger.warning(
            "warning: the config of %s ties its embeddings, but its lm_head.weight differs from "
            "them; both are kept",
            model.pretrained,
        )
        return self.with_defaults({"model.tied": False})
