"""Adds steps up into the lines of metrics.jsonl."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from cot_jax.errors import UserError
from cot_jax.training.step import Measures, Trainer


@dataclasses.dataclass
class Sums:
    """Totals over some steps. Means are weighted by targets."""

    tokens: int = 0
    loss: float = 0.0
    token_errors: float = 0.0
    lost_targets: float = 0.0
    flops: float = 0.0
    attention_flops: float = 0.0
    seconds: float = 0.0  # Without compiling, saving and evaluating.
    waited: float = 0.0
    steps: int = 0
    figures: dict[str, float] = dataclasses.field(default_factory=dict)  # The batches' own.


class Tally:
    """The whole run's totals, and those since the last line. A checkpoint holds both."""

    def __init__(self, trainer: Trainer, peak_rate: float, progress: dict[str, Any]) -> None:
        self._trainer, self._peak_rate = trainer, peak_rate
        self.run, self._recent = (Sums(**progress.get(name, {})) for name in ("run", "recent"))
        self._gradient_norm = 0.0

    def progress(self) -> dict[str, Any]:
        """What `__init__` needs to carry on."""
        return {"run": dataclasses.asdict(self.run), "recent": dataclasses.asdict(self._recent)}

    def add(self, step: int, measures: Measures, lost: float, figures: Mapping[str, float]) -> None:
        """Counts a step, and stops the run if it went wrong."""
        if not math.isfinite(float(measures.loss) + float(measures.weight_norm)):
            raise UserError(
                f"the loss or the weights are not finite at step {step}, and were not saved; "
                "try a lower --train.learning_rate or --train.muon_rate in a new --workdir"
            )
        targets, self._gradient_norm = int(measures.cost.targets), float(measures.gradient_norm)
        for sums in (self.run, self._recent):
            sums.tokens += targets
            sums.loss += targets * float(measures.loss)
            sums.token_errors += targets * float(measures.token_errors)
            sums.lost_targets += targets * lost
            sums.flops += self._trainer.flops(targets, float(measures.cost.keys))
            sums.attention_flops += float(measures.attention_flops)
            sums.steps += 1
            for name, value in figures.items():
                sums.figures[name] = sums.figures.get(name, 0.0) + value

    def spend(self, seconds: float, waited: float) -> None:
        """Counts training time, of which `waited` went on waiting for data."""
        for sums in (self.run, self._recent):
            sums.seconds += seconds
            sums.waited += waited

    def line(self) -> dict[str, float]:
        """Means since the last line, and the run's totals."""
        recent, self._recent = self._recent, Sums()
        tokens = max(recent.tokens, 1)
        return {
            "loss": recent.loss / tokens,
            "token_errors": recent.token_errors / tokens,
            "lost_targets": recent.lost_targets / tokens,
            "gradient_norm": self._gradient_norm,
            "tokens_per_second": recent.tokens / recent.seconds,
            "utilisation": recent.flops / recent.seconds / self._peak_rate,
            "data_wait": recent.waited / recent.seconds,
            "tokens": self.run.tokens,
            "flops": self.run.flops,
            "attention_flops": self.run.attention_flops,
            "seconds": self.run.seconds,
        } | {name: total / recent.steps for name, total in recent.figures.items()}
