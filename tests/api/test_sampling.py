"""Samples as data, and scores that say what they rest on."""

import json
import logging
import math

import jax
import numpy as np
import pytest

import cot_jax
from cot_jax.evaluation.metrics import wilson_interval
from cot_jax.evaluation.runner import _Siblings
from tests.runs import STORED

pytestmark = pytest.mark.xdist_group("sampling")  # They share their compiled programs.
HOT = {"eval.count": 16, "eval.samples": 4, "eval.temperature": 1.5, "eval.budget": 150}
TRUE, FALSE, WIDE = "exists 1 : (1 | -1)", "forall 1 : (1)", "exists 1 2 : (1 | 2)"


@pytest.fixture(scope="module")
def model():
    return cot_jax.load_model(STORED)


@pytest.fixture(scope="module")
def hot(model):
    return cot_jax.sample(model, settings=HOT)


def test_each_sample_has_the_log_probabilities_that_one_pass_gives(model, hot):
    assert [(s.index, s.sample) for s in hot] == [(i, k) for i in range(16) for k in range(4)]
    assert {"done", "malformed", "budget"} <= {s.status for s in hot}
    forced = cot_jax.log_probs(model, [s.prompt for s in hot], [s.trace for s in hot])
    for solution, expected in zip(hot, forced, strict=True):
        count = len(solution.trace) + (solution.status == "done")
        assert len(expected) == len(solution.trace) + (solution.status != "malformed")
        np.testing.assert_allclose(solution.log_probs, expected[:count], atol=2e-4)
        assert solution.log_prob == pytest.approx(expected[:count].sum(), abs=1e-2)


def test_log_probabilities_outlast_the_decoders_history():
    model = cot_jax.load_model("qbf")
    [solution] = cot_jax.sample(model, settings={"task.size": 7, "eval.count": 1, "seed": 1})
    assert len(solution.trace) > 2048
    [expected] = cot_jax.log_probs(model, [solution.prompt], [solution.trace])
    np.testing.assert_allclose(solution.log_probs, expected, atol=1e-3)


def test_a_new_seed_or_temperature_compiles_nothing(model, hot, caplog):
    with jax.log_compiles(), caplog.at_level(logging.WARNING, "jax"):
        other = cot_jax.sample(cot_jax.load_model(STORED), settings=HOT | {"seed": 5})
        cot_jax.sample(model, settings=HOT | {"eval.temperature": 0.0})
        assert "Compiling" not in caplog.text
        cot_jax.sample(model, settings=HOT | {"eval.top_k": 2})
        assert "Compiling" in caplog.text
    assert [s.trace for s in other] != [s.trace for s in hot]


def test_a_sample_does_not_depend_on_how_many_there_are(model, hot):
    fewer = cot_jax.sample(model, settings=HOT | {"eval.count": 32, "eval.samples": 2})
    assert [s.trace for s in fewer[:32]] == [s.trace for s in hot if s.sample < 2]
    assert len({tuple(s.trace) for s in hot[:4]}) > 1


def test_drafts_from_a_problems_earlier_samples_change_no_sample(model, monkeypatch):
    many = HOT | {"eval.count": 40, "eval.samples": 6, "experimental.slots": 8}
    hints, hint = [], _Siblings.hint
    monkeypatch.setattr(_Siblings, "hint", lambda *given: hints.append(hint(*given)) or hints[-1])
    drafted = cot_jax.sample(model, settings=many)
    assert sum(map(np.any, hints)) > len(hints) / 2
    monkeypatch.setattr(_Siblings, "hint", lambda _, job: job.prompt[:0])
    monkeypatch.setattr(_Siblings, "in_turns", lambda _, jobs, slots: jobs)
    plain = cot_jax.sample(model, settings=many)
    assert [(s.index, s.sample, s.trace) for s in drafted] == [
        (s.index, s.sample, s.trace) for s in plain
    ]


def test_the_scores_are_those_of_the_samples(model, hot):
    scores = cot_jax.evaluate(model, HOT)
    right = np.array([bool(s.correct) for s in hot]).reshape(16, 4)
    assert 0 < scores["accuracy"] == right.mean() < scores["pass_at_k"] == right.any(1).mean()
    assert (scores["count"], sum(scores["statuses"].values())) == (16, 64)
    distinct = scores["distinct"]
    assert scores["accuracy_interval"] == wilson_interval(right.mean() * distinct, distinct)


def test_the_splits_share_no_problem(model):
    train, held = (
        {s.problem.canonical() for s in cot_jax.sample(model, settings=HOT, split=split)}
        for split in ("train", "eval")
    )
    assert train.isdisjoint(held)


def test_skipping_verified_tokens_keeps_the_log_probabilities(model):
    plain, skipping = (
        cot_jax.sample(model, settings={"eval.count": 64, "eval.skip_verified": skip})
        for skip in (False, True)
    )
    for one, other in zip(plain, skipping, strict=True):
        np.testing.assert_allclose(one.log_probs, other.log_probs, atol=2e-4)


def test_results_repeats_and_sizes_out_of_range(cli, tmp_path):
    records = [{"problem": TRUE, "id": "a", "note": 1}, {"problem": WIDE, "id": 7}]
    records += [{"problem": FALSE}, *[{"text": "∃ 1 : #1 ( ¬ 1 ∨ 1 )"}] * 5]
    problems, results = tmp_path / "in.jsonl", tmp_path / "new" / "out.jsonl"
    problems.write_text("\n".join(map(json.dumps, records)))
    words = "eval", f"--model={STORED}", f"--problems={problems}", "--eval.samples=2"
    scores = cli(*words, f"--results={results}", "--json").json()
    assert (scores["count"], scores["distinct"], scores["in_range"]) == (8, 3, 7 / 8)
    found = [json.loads(line) for line in results.read_text().splitlines()]
    assert [(x["index"], x["sample"]) for x in found] == [(i, k) for i in range(8) for k in (0, 1)]
    assert [x.get("id") for x in found[:6:2]] == ["a", 7, None]
    assert np.mean([x["correct"] for x in found]) == scores["accuracy"]
    assert found[2] == {
        "index": 1,
        "id": 7,
        "sample": 0,
        "answer": None,
        "correct": False,
        "status": "out_of_range",
        "tokens": 0,
        "max_context": 0,
        "log_prob": None,
    }
    assert -math.inf < found[0]["log_prob"] < 0

    _, small, wide, _ = cli(*words).out.splitlines()
    assert "7 (2 distinct)" in small
    assert wide.split(None, 2) == ["2", "1", "out of range"]
    assert "an input" in cli(*words, f"--results={problems}").err


def test_solve_gives_one_result_for_each_of_many_problems(cli, tmp_path):
    texts = {"a.txt": "3 x 5 + 2", "broken.txt": "3 +", "b.txt": "9 - 4"}
    texts["c.jsonl"] = '{"problem": "1 + 1", "id": "x"}\nnonsense\n{"problem": "2 x 2"}'
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    result = cli("solve", "--model=arithmetic", "--json", *(tmp_path / name for name in texts))
    found = [json.loads(line) for line in result.out.splitlines()]
    assert [(x["index"], x.get("id"), x["answer"]) for x in found] == [
        (0, None, 17), (2, None, 5), (3, "x", 2), (5, None, 4)
    ]  # fmt: skip
    assert result.code == 1
    assert ["broken.txt" in result.err, "c.jsonl, line 2" in result.err] == [True, True]

    (tmp_path / "wide.cnf").write_text(WIDE)
    result = cli("solve", f"--model={STORED}", tmp_path / "wide.cnf", tmp_path / "wide.cnf")
    assert result.code == 0
    reason = "the problem is out of range: this model knows up to 1 variable, and the formula has 2"
    assert result.out.count(f"wide.cnf: Unknown: {reason}") == 2


def test_a_larger_context_brings_a_problem_into_range(model):
    text = "exists 1 : " + " & ".join(["(1 | -1 | 1 | -1 | 1 | -1 | 1 | -1 | 1 | -1)"] * 6)
    assert "--model.context raises that" in cot_jax.solve(model, text).reason
    solution = cot_jax.solve(model, text, {"model.context": 1024, "eval.budget": 400})
    assert solution.status != "out_of_range"
    assert solution.trace


@pytest.mark.parametrize(
    "call",
    [
        lambda model: cot_jax.solve(model, [1, 2]),
        lambda model: cot_jax.solve("qbf", TRUE),
        lambda model: cot_jax.solve(model, TRUE, ["seed"]),
        lambda model: cot_jax.sample(model, [[1, 2]]),
        lambda model: cot_jax.sample(model, 5),
        lambda model: cot_jax.sample(model, {"problem": TRUE}),
        lambda model: cot_jax.solve(model, TRUE, {"task.name": "qfb"}),
        lambda model: cot_jax.build_tree(["a"], ["b"]),
        lambda model: cot_jax.pack_rows(cot_jax.build_tree([6], [7]), 8),
        lambda model: cot_jax.pack_rows([], "8"),
        lambda model: cot_jax.load_experiment("qbf_pencil", {"train.init_from": model}),
        lambda model: cot_jax.sample(model, split="test"),
        lambda model: cot_jax.evaluate(model, {3: 4}),
        lambda model: cot_jax.evaluate(model, {"task.name": [1]}),
        lambda model: cot_jax.log_probs(model, TRUE, "[CALL]"),
        lambda model: cot_jax.log_probs(model, [TRUE], [[1, 2]]),
        lambda model: cot_jax.log_probs(model, [TRUE], []),
        lambda model: cot_jax.trace("qbf", [1]),
        lambda model: cot_jax.trace(["qbf"], TRUE),
        lambda model: cot_jax.trace(int, TRUE),
        lambda model: cot_jax.load_model(3),
        lambda model: cot_jax.load_model("qbf", [1]),
        lambda model: cot_jax.load_experiment(["qbf_pencil"]),
        lambda model: cot_jax.load_experiment("qbf_pencil", [("seed", 1)]),
        lambda model: cot_jax.load_experiment("qbf_pencil", {"task.size": [3, 4]}),
        lambda model: cot_jax.load_experiment("qbf_pencil", {"task.traces": 3.5}),
        lambda model: cot_jax.load_experiment("qbf_pencil", scale=["small"]),
        lambda model: cot_jax.load_experiment("qbf_pencil", parts={"loss": len}),
        lambda model: cot_jax.load_experiment("qbf_pencil").replace([1]),
        lambda model: cot_jax.train("qbf_pencil", "runs/never"),
        lambda model: cot_jax.train(cot_jax.load_experiment("qbf_pencil"), None),
        lambda model: cot_jax.export(model, "never"),
        lambda model: cot_jax.plot(3),
        lambda model: cot_jax.Parts(network=model),
        lambda model: cot_jax.Parts(loss="mean"),
        lambda model: cot_jax.Parts(source=[]),
        lambda model: cot_jax.Option([1]),
    ],
)
def test_a_value_of_the_wrong_type_is_a_user_error(call, model):
    with pytest.raises(cot_jax.UserError):
        call(model)
