import contextlib
import itertools
import os
import shutil
import tempfile
import threading

import numpy as np
import pytest

import cot_jax
from cot_jax.api.experiments import experiment_names, find_experiment
from cot_jax.data import spool
from cot_jax.data.blocks import Blocks
from cot_jax.data.pipeline import batches
from cot_jax.pencil.cost import cost
from cot_jax.pencil.vocabulary import MARKERS
from cot_jax.training.fit import fit_steps, fit_to_task


def blocks(settings=(), name="qbf_pencil"):
    sizes = {"data.batch": 4, "data.lanes": 2, "data.row": 512, "data.block": 3, "data.workers": 0}
    experiment = find_experiment(name, "small", sizes | dict(settings))
    return Blocks(experiment.config, experiment.task, experiment.vocabulary)


def take(source, count, lanes=(0, 1), start=0):
    with contextlib.closing(batches(source, lanes, start)) as stream:
        return np.array([batch.rows for batch in itertools.islice(stream, count)])


@pytest.mark.parametrize("settings", [{}, {"data.nodes_per_trace": 150, "data.variants": 3}])
def test_a_batch_depends_on_config_seed_and_step_alone(settings):
    whole = take(blocks(settings), 10)
    assert len({batch.tobytes() for batch in whole}) == 10
    in_workers = blocks(settings | {"data.workers": 3})
    np.testing.assert_array_equal(take(in_workers, 6, start=4), whole[4:])
    np.testing.assert_array_equal(take(blocks(settings), 3, lanes=[1], start=7), whole[7:, :, 2:])


def test_neighbouring_seeds_lanes_and_blocks_share_no_rows():
    made = [blocks({"seed": s})(lane, i) for s, lane, i in itertools.product((0, 1), repeat=3)]
    rows = [row.tobytes() for block in made for row in block.rows.token if row.any()]
    assert len(set(rows)) == len(rows) > 30


def test_cot_counts_the_targets_it_loses():
    block = blocks({"model.context": 256}, "qbf_cot")(0, 0)
    assert block.rows.position.max() == 255
    assert (block.rows.token == MARKERS.ret).any()
    assert 0.3 < block.lost < 0.8
    assert blocks({"data.row": 2048}, "qbf_cot")(0, 0).lost == blocks()(0, 0).lost == 0


def test_a_curriculum_brings_the_sizes_in_one_by_one():
    settings = {"task.size": "1-4", "train.steps": 80, "data.block": 10, "train.curriculum": 0.5}
    source = blocks(settings)

    def largest_variable(index):
        tokens = source.vocabulary.decode(np.unique(source(0, index).rows.token))
        return max(int(token) for token in tokens if token.isdigit())

    assert [largest_variable(index) for index in (0, 1, 2, 3, 7)] == [1, 2, 3, 4, 4]


@pytest.mark.parametrize("name", ["qbf_cot", "qbf_pencil", "qbf_direct"])
def test_the_steps_fit_a_number_of_targets_unless_they_are_given(name):
    wanted = 4_000 if name == "qbf_direct" else 300_000
    experiment = fit_to_task(find_experiment(name, "small", {"train.tokens": wanted}))
    config = fit_steps(experiment).config.replace({"seed": 1, "data.workers": 0})
    with contextlib.closing(
        batches(Blocks(config, experiment.task, experiment.vocabulary), range(config.data.lanes))
    ) as stream:
        taken = itertools.islice(stream, config.train.steps)
        assert sum(cost(batch.rows).targets for batch in taken) == pytest.approx(wanted, rel=0.05)
    assert fit_steps(experiment.replace({"train.steps": 7})).config.train.steps == 7


def test_direct_teaches_the_answer_alone():
    rows = blocks(name="qbf_direct")(0, 0).rows
    assert cost(rows).targets == 3 * (rows.target == MARKERS.end).sum() > 0


def test_a_context_over_the_limit_names_its_problem_even_from_a_worker():
    with pytest.raises(cot_jax.UserError, match=r"--model.context=8, in the problem '[∃∀]"):
        take(blocks({"model.context": 8, "data.workers": 1}), 1)


def test_a_context_over_the_limit_among_others_is_counted_as_lost(caplog):
    block = blocks({"model.context": 200})(0, 0)
    assert 0 < block.lost < 1
    assert 150 < block.rows.position.max() < 200
    assert caplog.text.count("outgrows --model.context=200") == 1


class Freakish(cot_jax.Task):
    def sample(self, rng, size):
        return rng.randrange(1000)

    def vocabulary(self):
        return map(str, range(10, 1000))

    def solve(self, problem, trace, depth=0):
        with trace.call() as frame:
            if problem > 990:
                self.solve(problem, trace, depth + 1)
            frame.answer(problem)
        return problem

    def read_answer(self, problem, tokens):
        return int(tokens[-1])


def test_a_trace_too_deep_or_with_an_unknown_token_is_left_out():
    source = blocks({"data.block": 16}, Freakish)
    tokens = source.vocabulary.decode(np.unique(source(0, 0).rows.token))
    numbers = {int(token) for token in tokens if token.isdigit()}
    assert len(numbers) > 700
    assert numbers <= set(range(10, 991))


def test_a_trace_longer_than_a_block_is_counted_as_lost():
    assert blocks({"task.size": 9, "data.row": 1024, "data.block": 1})(0, 0).lost > 0.5


def test_blocks_that_a_killed_run_left_are_deleted_and_a_live_runs_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with spool.opened() as live:
        dead = shutil.copytree(live, f"{live}-dead")
        for folder in (live, dead):
            os.utime(folder, (0, 0))
        take(blocks({"data.workers": 1}), 1)
        assert list(map(str, tmp_path.glob("cot-jax*"))) == [live]
    with pytest.raises(cot_jax.UserError, match="set TMPDIR"):
        spool.written(live, blocks()(0, 0))


def test_a_task_that_cannot_be_sent_to_workers_is_run_in_a_thread():
    source = blocks({"data.workers": 1})
    source.task.lock = threading.Lock()
    np.testing.assert_array_equal(take(source, 2), take(blocks(), 2))


@pytest.mark.parametrize("name", [x for x in experiment_names() if not x.endswith("_rl")])
def test_every_small_experiment_fits_and_fills_its_rows(name):
    experiment = fit_to_task(find_experiment(name, "small"))
    fewer = experiment.config.replace({"data.block": 16})
    rows = Blocks(fewer, experiment.task, experiment.vocabulary)(0, 0).rows
    assert (rows.position > 0).mean() > 0.6


@pytest.mark.parametrize("name", [name for name in experiment_names() if "pencil" in name])
def test_every_paper_experiment_fits(name):
    config = fit_to_task(find_experiment(name, "paper")).config
    assert config.model.width >= 384
    assert config.data.batch % config.data.lanes == config.data.row % 128 == 0
