"""Shows how far a run is: as a bar on a terminal or in a notebook, and as plain lines in a log."""

import logging
import sys
import time

from tqdm import tqdm

_logger = logging.getLogger(__name__)
_SECONDS_BETWEEN_LINES = 20


class Progress:
    """Follows the lines of metrics.jsonl."""

    def __init__(self, start: int, steps: int) -> None:
        self._steps, self._said = steps, -float("inf")
        self._live = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = tqdm(
            None, "training", steps, initial=start, unit="step", disable=not self._live
        )

    def show(self, step: int, line: dict[str, float]) -> None:
        """Reports a step's line."""
        text = (
            f"loss {line['loss']:.4f}, {line['tokens_per_second']:,.0f} tokens/s, "
            f"utilisation {line['utilisation']:.0%}, data wait {line['data_wait']:.0%}"
        )
        if "reward" in line:
            text = (
                f"reward {line['reward']:.3f}, entropy {line['entropy']:.3f}, "
                f"length {line['length']:,.0f}, {line['samples_per_second']:,.1f} samples/s"
            )
        if line["lost_targets"]:
            text += f", {line['lost_targets']:.1%} of targets lost"
        due = time.monotonic() > self._said + _SECONDS_BETWEEN_LINES or step == self._steps
        if self._live:
            self._bar.set_postfix_str(text, refresh=False)
            self._bar.update(step - self._bar.n)
        elif due:
            _logger.info("step %d of %d: %s", step, self._steps, text)
            self._said = time.monotonic()

    def close(self) -> None:
        self._bar.close()
