"""A step of reinforcement learning: samples a second, and where the time goes."""

import itertools
import statistics

from cot_jax.api.experiments import find_experiment
from cot_jax.sharding.devices import training_mesh
from cot_jax.training.fit import fit_to_task
from cot_jax.training.rollouts import Rollouts

from .workload import Plan

_COMPILING, _TIMED = 2, 4  # Steps.


def steps(_: Plan) -> dict[str, float]:
    """Means over some steps of `countdown_rl`, at the small scale, which is its model's."""
    experiment = fit_to_task(find_experiment("countdown_rl", "small"))
    trainer = experiment.trainer(training_mesh(experiment.config))
    step, state, figures = trainer.lower().compile(), trainer.initial_state(), []
    batches = Rollouts(experiment, trainer).batches(lambda: state.weights, 0)
    for batch in itertools.islice(batches, _COMPILING + _TIMED):
        state, _measures = step(state, batch.rows, {})
        figures.append(batch.figures)
    speed, sampling, host = (
        statistics.fmean(each[key] for each in figures[_COMPILING:])
        for key in ("samples_per_second", "sampling_share", "data_wait")
    )
    shares = {"sampling_share": sampling, "training_share": 1 - sampling - host, "host_share": host}
    return {"samples_per_second": speed} | shares
