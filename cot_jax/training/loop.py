"""The training loop. Logging, evaluating and saving hang off it."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import NamedTuple

import jax
from jax.sharding import Mesh

from cot_jax.config import stored
from cot_jax.data.blocks import Batch
from cot_jax.data.feed import feed
from cot_jax.errors import UserError
from cot_jax.evaluation.evaluate import Evaluation, score, unseen
from cot_jax.evaluation.model import Model
from cot_jax.models.blueprint import size_of
from cot_jax.models.export import Export, save_export
from cot_jax.models.probe import check_network
from cot_jax.sharding import hosts
from cot_jax.sharding.matmul_rate import matmul_rate
from cot_jax.tasks.registry import is_own
from cot_jax.training.checkpoints import Checkpoints, checksum
from cot_jax.training.experiment import Experiment
from cot_jax.training.metrics_log import MetricsLog
from cot_jax.training.progress import Progress
from cot_jax.training.rollouts import Rollouts
from cot_jax.training.step import Measures, State
from cot_jax.training.stopping import StopRequest
from cot_jax.training.tally import Tally
from cot_jax.training.workdir import Workdir

_logger = logging.getLogger(__name__)
_PROFILED_STEPS = 5


class Finished(NamedTuple):
    """How a run ended."""

    model: Model
    evaluation: Evaluation
    lost_targets: float


def run(
    experiment: Experiment, workdir: Workdir, mesh: Mesh, report: Callable[[Workdir], object]
) -> Finished:
    """Trains from the newest checkpoint to the last step, then evaluates.

    The writing host calls `report` once the metrics are whole, before the run counts as finished.
    """
    with contextlib.ExitStack() as stack:
        return _Run(experiment, workdir, mesh, stack).finish(report)


class _Run:
    def __init__(
        self, experiment: Experiment, workdir: Workdir, mesh: Mesh, stack: contextlib.ExitStack
    ) -> None:
        self._experiment, self._workdir, self._config = experiment, workdir, experiment.config
        self._trainer = experiment.trainer(mesh)
        self._checkpoints = Checkpoints(workdir, self._config.checkpoint.keep)
        stack.callback(self._checkpoints.close)
        restored = self._checkpoints.restore(self._trainer.abstract_state)
        state, progress = restored if restored else (self._trainer.initial_state(), {})
        self._state: State = state
        self._step = int(self._state.step)
        self._frozen = self._trainer.frozen()
        self._pinned = {"frozen": int(checksum(self._frozen))} if self._frozen else {}
        if restored:
            if progress.get("frozen") != self._pinned.get("frozen"):
                raise UserError(
                    f"the weights of {self._config.model.pretrained} have changed since this run "
                    "began; restore them or use a new --workdir"
                )
            _logger.info("resuming from step %d", self._step)
        elif experiment.parts.network:
            export = self._model().export
            check_network(export.blueprint(), export.weights)
        blueprint = self._trainer.blueprint
        rate = matmul_rate(mesh, blueprint.dtype)
        self._tally = Tally(self._trainer, rate, progress)
        self._log = None
        if hosts.is_writer():
            if self._step < self._config.train.steps:
                workdir.scores.unlink(missing_ok=True)  # It says that the run has finished.
                workdir.write_record(experiment)
            self._log = stack.enter_context(contextlib.closing(MetricsLog(workdir, self._step)))

    def finish(self, report: Callable[[Workdir], object]) -> Finished:
        if self._step < self._config.train.steps:
            self._train()
        model = self._model()
        self._export(model)
        evaluation = self._evaluate(model)
        if hosts.is_writer():
            report(self._workdir)
            self._workdir.write_record(self._experiment)  # The `eval` settings may be new.
            stored.write_json(self._workdir.scores, evaluation.scores)
        hosts.wait()  # Any host may read those files next.
        totals = self._tally.run
        return Finished(model, evaluation, totals.lost_targets / max(totals.tokens, 1))

    def _train(self) -> None:
        config, trainer, first = self._config, self._trainer, self._step + 1
        began = time.perf_counter()
        compiled = trainer.lower().compile()
        _logger.info(
            "%s parameters to train, %d x %d nodes %s, compiled in %.0f s",
            *(f"{size_of(self._state.weights):,}", config.data.batch, config.data.row),
            "at a time" if config.rl.group else "a step",
            time.perf_counter() - began,
        )
        with (
            StopRequest() as stop,
            contextlib.closing(self._batches()) as batches,
            contextlib.closing(Progress(self._step, config.train.steps)) as bar,
            contextlib.ExitStack() as profiling,
        ):
            for step, pause in self._steps(compiled, batches, stop):
                last = step == config.train.steps
                scored = config.eval.every and step % config.eval.every == 0
                if last or scored or step == 1 or step % config.train.log_every == 0:
                    line = self._tally.line()
                    self._write(line)
                    bar.show(step, line)
                if scored and not last:
                    self._evaluate(self._model())
                if pause or last or step % config.checkpoint.every == 0:
                    self._save(wait=pause or last)
                self._checkpoints.check()
                if pause:
                    raise stop.error(step)
                if config.profile and step == first:
                    folder = stored.to_write(self._workdir.path / "profile")
                    profiling.enter_context(jax.profiler.trace(profiling.enter_context(folder)))
                if step >= first + _PROFILED_STEPS:
                    profiling.close()
        if stop.due():  # It came during the last save.
            raise stop.error(self._step)

    def _batches(self) -> Generator[Batch, None, None]:
        if not self._config.rl.group:
            return feed(self._experiment.blocks(), self._trainer.mesh, self._step)
        rollouts = Rollouts(self._experiment, self._trainer)
        return rollouts.batches(lambda: self._state.weights | self._frozen, self._step)

    def _steps(
        self, compiled: jax.stages.Compiled, batches: Iterator[Batch], stop: StopRequest
    ) -> Iterator[tuple[int, bool]]:
        """Trains, and yields each step at which something is due, with whether to stop there.

        In between, measures are read one step late, so that the devices never wait for the host.
        """
        config, first = self._config, self._step + 1
        periods = (config.train.log_every, config.checkpoint.every, config.eval.every)
        landmarks = {first, first + _PROFILED_STEPS, config.train.steps}
        unread: list[tuple[int, Measures, float, Mapping[str, float]]] = []
        batch = next(batches)
        began, waited = time.perf_counter(), 0.0
        for step in range(first, config.train.steps + 1):
            self._state, measures = compiled(self._state, batch.rows, self._frozen)
            unread.append((step, measures, batch.lost, batch.figures))
            since = time.perf_counter()
            try:
                batch = next(batches, batch)
            except Exception as error:
                stop.fail(error)
            waited += time.perf_counter() - since
            pause = stop.due(step)
            due = pause or step in landmarks or any(p and step % p == 0 for p in periods)
            while len(unread) > (0 if due else 1):
                self._tally.add(*jax.device_get(unread.pop(0)))
            if due:
                self._tally.spend(time.perf_counter() - began, waited)
                self._step = step
                yield step, pause
                began, waited = time.perf_counter(), 0.0

    def _write(self, values: dict[str, float]) -> None:
        if self._log:
            self._log.write(self._step, values)

    def _save(self, wait: bool) -> None:
        if self._log:
            self._log.flush()
        export = functools.partial(self._export, self._model())
        progress = self._tally.progress() | self._pinned
        self._checkpoints.save(self._step, self._state, progress, export, wait)

    def _model(self) -> Model:
        experiment, task, origin = self._experiment, self._experiment.task, self._experiment.origin
        weights = origin.finished(hosts.whole(self._state.weights | self._frozen))
        export = Export(self._config, is_own(task), experiment.vocabulary, weights, origin.network)
        return Model(export, task, experiment.parts.task if export.own_task else None)

    def _export(self, model: Model) -> None:
        if hosts.is_writer():
            save_export(self._workdir.model, model.export)

    def _evaluate(self, model: Model) -> Evaluation:
        config = self._config
        evaluation = score(model, config, unseen(model.task, config), config.eval.count)
        shown = {k: evaluation.scores[k] for k in ("accuracy", "exact_trace", "trace_rate")}
        shown = {name: value for name, value in shown.items() if value is not None}
        timed = {"seconds_per_problem": evaluation.seconds_per_problem}
        self._write(shown if config.eval.skip_verified else shown | timed)
        return evaluation
