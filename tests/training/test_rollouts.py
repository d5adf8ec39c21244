"""Reinforcement learning: its rows and its gradient against plain twins, and whole runs."""

import itertools
import os
import signal
import socket

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cot_jax
from cot_jax.evaluation.forcing import force
from cot_jax.models.blueprint import Predictor
from cot_jax.pencil.rule import remainder
from cot_jax.sharding.mesh import make_mesh
from cot_jax.training.fit import fit_to_task
from cot_jax.training.rollouts import Rollout, Rollouts, advantages
from tests.runs import ended, launched, lines, saved_steps, trained, wait_for, weights

TASK = '''
import cot_jax

class Echo(cot_jax.Task):
    """The teacher's answer is right only by chance."""

    is_teacher_exact = False

    def sample(self, rng, size):
        return f"{rng.choice('ab')} {rng.randrange(40)}"

    def solve(self, problem, trace):
        with trace.call() as frame:
            frame.answer(guess := "ab"[int(problem[2:]) % 2])
        return guess

    def read_answer(self, problem, tokens):
        return tokens[-1]

    def accepts_answer(self, problem, answer):
        return answer == problem[0]

    def parse(self, text):
        return text

    def vocabulary(self):
        return ["a", "b", *map(str, range(40))]

SETTINGS = {"model.layers": 1, "model.width": 16, "model.heads": 2, "model.context": 12}
SETTINGS |= {"data.workers": 0, "data.batch": 8, "data.row": 128, "eval.count": 4}
'''
RL = {"rl.group": 8, "rl.problems": 6, "rl.budget": 11, "data.row": 256, "train.log_every": 1}


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """The task's file, and a model that has only half learnt its markers."""
    folder = tmp_path_factory.mktemp("echo")
    (file := folder / "echo.py").write_text(TASK)
    brief = {"train.steps": 14, "train.warmup": 1, "train.learning_rate": 0.02}
    cot_jax.train(cot_jax.load_experiment(file, brief), folder / "start")
    return file, RL | {"train.init_from": folder / "start"}


def prepared(start, settings=(), devices=1, parts=None):
    file, rl = start
    experiment = fit_to_task(cot_jax.load_experiment(file, rl | dict(settings), parts=parts))
    trainer = experiment.trainer(make_mesh(experiment.config.mesh, jax.devices()[:devices]))
    return Rollouts(experiment, trainer), trainer, trainer.initial_state().weights


@pytest.fixture(scope="module")
def sampled(start):
    """Samples that end in every way, on a mesh and in several parts."""
    settings = {"rl.problems": 24, "rl.token_cost": 0.5, "data.batch": 2, "mesh.fsdp": 2}
    rollouts, trainer, initial = prepared(start, settings, devices=2)
    made, _ = rollouts.sample(initial, 0)
    assert {x.status for x in made} == {"done", "budget", "context_overflow", "malformed"}
    return rollouts, trainer, initial, made


def test_a_trees_log_probabilities_are_the_samplers(sampled):
    rollouts, trainer, initial, made = sampled
    predictor = Predictor(trainer.blueprint, jax.device_get(initial))
    forced = force(predictor, list(map(rollouts.tree, made)), jax.devices()[:1])
    assert [len(x.log_probs) for x in forced] == [x.targets for x in made]
    totals = [x.log_probs.sum() for x in forced]
    np.testing.assert_allclose(totals, [x.log_prob for x in made], atol=1e-4)


def test_the_gradient_is_that_of_one_context_for_each_token(sampled):
    rollouts, trainer, initial, made = sampled
    vocabulary, contexts, ends, targets, gains = rollouts._experiment.vocabulary, [], [], [], []
    for x in made:
        gain = x.reward - np.mean([y.reward for y in made if y.place[0] == x.place[0]])
        written = x.trace + [vocabulary.markers.end] * (x.status == "done")
        for count, target in enumerate(written if abs(gain) > 1e-9 else ()):
            left = remainder(vocabulary.decode(x.trace[:count]))
            context = [*x.prompt, *vocabulary.encode(left)]
            contexts.append(context + [0] * (12 - len(context)))
            ends, targets, gains = [*ends, len(context) - 1], [*targets, target], [*gains, gain]

    def objective(weights):
        predictor, tokens = Predictor(trainer.blueprint, weights), jnp.array(contexts)
        position = jnp.broadcast_to(jnp.arange(12), tokens.shape)
        logits, _ = predictor.extend(predictor.empty_cache(len(tokens), 12), tokens, position)
        log_probs = jax.nn.log_softmax(logits)[np.arange(len(ends)), ends, targets]
        return -(jnp.array(gains) * log_probs).mean()

    rows, lost = rollouts.pack(made)
    used = set(np.flatnonzero(np.any(rows.weight, 1)) % trainer.parts)
    assert lost == 0
    assert 1 < len(used) < trainer.parts
    found, _ = jax.jit(trainer.gradients)(initial, rows, {})
    # The cache's attention has a loop that only forward mode can differentiate.
    rng, plain = np.random.default_rng(0), jax.jit(lambda *x: jax.jvp(objective, *x)[1])
    point = jax.device_get(initial)
    for name, array in point.items():
        way = jax.tree.map(np.zeros_like, point) | {name: rng.normal(size=array.shape).astype("f")}
        slope = (np.asarray(found[name]) * way[name]).sum()
        np.testing.assert_allclose(slope, plain((point,), (way,)), rtol=1e-3, atol=1e-6)


def test_costs_come_off_a_tasks_own_reward(start):
    task = cot_jax.load_experiment(start[0]).parts.task

    class Echo(task):
        def reward_for(self, problem, answer, is_right, trace):
            return 3 * is_right + trace.count("b")

    costs = {"rl.token_cost": 1.1, "rl.context_cost": 6}
    rollouts, _, initial = prepared(start, costs, parts=cot_jax.Parts(task=Echo))
    made, _ = rollouts.sample(initial, 0)
    [b] = rollouts._experiment.vocabulary.encode(["b"])
    wanted = [3 * x.correct + x.trace.count(b) - len(x.trace) / 10 - x.context / 2 for x in made]
    np.testing.assert_allclose([x.reward for x in made], wanted, atol=1e-9)
    assert any(x.correct for x in made)
    assert made == rollouts.sample(initial, 0)[0] != rollouts.sample(initial, 1)[0]


def test_a_group_that_agrees_has_no_advantage():
    made = [Rollout((0, 0), [], [], "done", True, x, 0, 0) for x in (0.1, 0.1, 0.1, 1, 0, 0.5)]
    assert advantages(made, 3).tolist() == [0, 0, 0, 0.5, -0.5, 0]


def test_the_reward_rises_past_the_teachers(start, tmp_path):
    file, rl = start
    rates = {"train.steps": 80, "train.learning_rate": 0.01, "train.muon_rate": 0.02}
    cot_jax.train(cot_jax.load_experiment(file, rl | rates), tmp_path)
    curve = lines(tmp_path)
    assert np.mean([x["reward"] for x in curve[:3]]) < 0.5
    assert np.mean([x["reward"] for x in curve[-10:]]) > 0.85
    assert curve[0]["malformed"] > curve[-1]["malformed"]
    assert curve[0]["entropy"] > curve[-1]["entropy"]
    assert (tmp_path / "curves.png").exists()
    # The teacher's trace needs more than this, but the model is no longer bound to that.
    tight, given = {"model.context": 6}, "a 1"
    before, after = (cot_jax.load_model(x, file) for x in (rl["train.init_from"], tmp_path))
    assert cot_jax.solve(before, given, tight).status == "out_of_range"
    assert cot_jax.solve(after, given, tight).status != "out_of_range"


def test_steps_without_an_advantage_leave_the_weights_alone(start, tmp_path, caplog):
    file, rl = start
    calls = itertools.count()

    class Echo(cot_jax.load_experiment(file).parts.task):
        def reward_for(self, problem, answer, is_right, trace):
            return next(calls) == 0

    settings = rl | {"data.lanes": 2}
    experiment = cot_jax.load_experiment(file, settings, parts=cot_jax.Parts(task=Echo))
    sixth = cot_jax.train(experiment.replace({"train.steps": 6}), tmp_path).model.export.weights
    assert "nothing was learnt" not in caplog.text
    later = cot_jax.train(experiment.replace({"train.steps": 17}), tmp_path).model.export.weights
    assert caplog.text.count("nothing was learnt") == 1
    assert [x["learnt_from"] > 0 for x in lines(tmp_path)][:3] == [True, False, False]
    np.testing.assert_equal(later, sixth)


@pytest.mark.parametrize("scale", ["small", "paper"])
def test_countdown_rl_starts_from_the_bundled_model_in_its_own_context(scale):
    config = fit_to_task(cot_jax.load_experiment("countdown_rl", scale=scale)).config
    assert config.model.width == cot_jax.load_model("countdown").export.config.model.width
    assert config.model.context < config.rl.budget == config.eval.budget


def test_replace_cannot_turn_it_on_without_its_rates():
    with pytest.raises(cot_jax.UserError, match="give it to load_experiment"):
        cot_jax.load_experiment("qbf_pencil").replace({"rl.group": 8})


def flagged(start):
    """For `launched`, in place of its supervised settings."""
    own = {"model.context": 12, "model.conv": 3, "eval.budget": 11}
    return start[1] | own | {"exp": start[0], "train.steps": 30, "rl.token_cost": 0.1}


def test_a_killed_run_resumes_bit_for_bit(start, tmp_path):
    whole, killed, settings = tmp_path / "whole", tmp_path / "killed", flagged(start)
    trained(whole, settings)
    with launched(killed, settings) as process:
        wait_for(process, lambda: (killed / "checkpoints" / "10").exists())
        os.killpg(process.pid, signal.SIGKILL)
    assert saved_steps(killed)[-1] < 30
    assert "resuming from step" in trained(killed, settings)
    assert weights(killed) == weights(whole) != weights(start[1]["train.init_from"])
    assert [x["reward"] for x in lines(killed)] == [x["reward"] for x in lines(whole)]


def test_two_hosts_share_the_samples_of_one(start, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        mesh = {"mesh.hosts": 2, "mesh.coordinator": f"127.0.0.1:{free.getsockname()[1]}"}
    settings = flagged(start) | {"train.steps": 2}
    both = settings | mesh | {"mesh.fsdp": 2}
    with (
        launched(tmp_path / "two", both | {"mesh.host": 0}) as first,
        launched(tmp_path / "two", both | {"mesh.host": 1}) as second,
    ):
        ended(first), ended(second)
    trained(tmp_path / "one", settings)
    for one, two in zip(lines(tmp_path / "one"), lines(tmp_path / "two"), strict=True):
        for key in ("reward", "entropy", "gradient_norm"):
            assert two[key] == pytest.approx(one[key], rel=1e-3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"train.init_from": ""}, "give --train.init_from"),
        ({"rl.group": 1}, "at least 2"),
        ({"data.row": 128}, "try --data.row=256"),
        ({"train.curriculum": 0.5}, "--train.curriculum does not apply"),
    ],
)
def test_settings_that_cannot_work_are_refused(start, settings, cause):
    with pytest.raises(cot_jax.UserError, match=cause):
        fit_to_task(cot_jax.load_experiment(start[0], start[1] | settings))
