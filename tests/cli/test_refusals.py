"""Absurd settings, damaged files and odd text: one line, and no traceback."""

import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

import cot_jax
from cot_jax.config import stored
from cot_jax.errors import CONTROL
from cot_jax.pencil.vocabulary import Vocabulary
from tests.runs import STORED_SETTINGS, TINY, flags


def assert_refused(result, *parts):
    assert result.code == 1
    [line] = result.err.splitlines()
    assert line.startswith("error: ")
    for part in parts:
        assert str(part) in line


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--train.steps=3000000000", "at most 2147483647"),
        ("--train.warmup=3000000000", "at most 2147483647"),
        ("--data.batch=1000000000", "at most 1048576"),
        ("--experimental.slots=100000000", "at most 65536"),
        ("--model.heads=3000000000", "at most 4096"),
        ("--data.lanes=3000000000", "at most 1048576"),
        ("--model.layers=1000000", "at most 1024"),
        ("--model.width=1000000", "parameters would take at least"),
        ("--data.block=1000000000", "the data for 1,000,000,000 steps"),
        ("--experimental.slots=65536 --model.context=1048576", "lower --experimental.slots"),
    ],
)
def test_a_size_that_cannot_work_is_refused_before_anything_is_made(cli, tmp_path, flag, cause):
    words = [*flags(TINY), *flag.split(), f"--workdir={tmp_path / 'run'}"]
    assert_refused(cli("train", "--exp=qbf_pencil", *words), cause)
    assert not (tmp_path / "run").exists()


def test_too_many_slots_for_a_trained_model(cli):
    words = "--experimental.slots=65536", "--model.context=1048576"
    assert_refused(cli("eval", "--model=qbf", *words), "lower --experimental.slots")


def resumed(cli, workdir):
    return cli("train", "--exp=qbf_pencil", f"--workdir={workdir}", *flags(STORED_SETTINGS))


def change(path, *keys, to):
    holder = record = json.loads(path.read_text())
    for key in keys[:-1]:
        holder = holder[key]
    holder[keys[-1]] = to
    path.write_text(json.dumps(record))


@pytest.mark.parametrize(
    "keys", ["config", "chosen", "scale", "experiment", "config data", "config train steps"]
)
@pytest.mark.parametrize("value", [None, [[]]])
def test_a_damaged_config_is_named(cli, stored_run, keys, value):
    change(stored_run / "config.json", *keys.split(), to=value)
    assert_refused(resumed(cli, stored_run), "config.json is damaged", keys.split()[-1])


@pytest.mark.parametrize(
    ("key", "value"),
    [("data", {"file": {}}), ("data", {"examples": 1}), ("own_parts", [None, "a"])],
)
def test_a_damaged_record_of_data_or_parts_is_named(cli, stored_run, key, value):
    change(stored_run / "config.json", key, to=value)
    assert_refused(resumed(cli, stored_run), "config.json is damaged")


@pytest.mark.parametrize("text", ["[]", "null"])
def test_a_config_that_is_no_object_is_named(cli, stored_run, text):
    (stored_run / "config.json").write_text(text)
    assert_refused(resumed(cli, stored_run), "config.json was not written by cot-jax")


@pytest.mark.parametrize(
    "keys", ["architecture", "vocabulary", "task", "mode", "architecture width", "task size"]
)
@pytest.mark.parametrize("value", [None, [[]], {"a": 1}])
def test_a_damaged_model_is_named(cli, stored_run, keys, value):
    change(stored_run / "model" / "model.json", *keys.split(), to=value)
    assert_refused(cli("eval", f"--model={stored_run}"), stored_run / "model" / "model.json")


@pytest.mark.parametrize("line", [b"[]", b"null", b"{}", b'{"step": "1"}', b"\xff{", b"[" * 10**5])
def test_a_damaged_line_of_metrics_is_named(cli, stored_run, line):
    path = stored_run / "metrics.jsonl"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\n" + line + b"\n", 1))
    for result in (cli("plot", stored_run), resumed(cli, stored_run)):
        assert_refused(result, "metrics.jsonl is damaged: line 2 ")


@pytest.mark.parametrize(("key", "value"), [("accuracy", None), ("accuracy_interval", [])])
def test_damaged_scores_are_named(cli, stored_run, key, value):
    change(stored_run / "eval.json", key, to=value)
    assert_refused(cli("plot", stored_run.parent), "eval.json is damaged")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_weights_that_are_not_finite_are_refused(cli, stored_run, value):
    path = stored_run / "model" / "model.safetensors"
    arrays = safetensors.numpy.load_file(path)
    arrays["layers.1.up.kernel"][3, 3] = value
    safetensors.numpy.save_file(arrays, path)
    assert_refused(cli("eval", f"--model={stored_run}"), "layers.1.up.kernel holds NaN")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_names_the_file(tmp_path, monkeypatch):
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "cot_jax", "--help"]
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 1
    assert ended.stderr == "error: [Errno 28] No space left on device: 'standard output'\n"
    monkeypatch.setattr("os.getpid", lambda: 1)
    (tmp_path / ".a.json.1.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"No space left on device: '.*/a\.json'"):
        stored.write_json(stored.locate(tmp_path / "a.json"), {})


@pytest.mark.parametrize("more", [[], ["--json"], ["--watch"]])
def test_a_users_tokens_cannot_steer_the_terminal(cli, tmp_path, more):
    odd = "a\x1b[2J\u202e\x9bé"
    path = tmp_path / "traces.jsonl"
    path.write_text(json.dumps({"text": f"p{odd} <|endofprompt|> {odd}"}))
    shown = cli("trace", f"--exp={path}", f"--text=p{odd}", *more)
    refused = cli("trace", "--task=sat", tmp_path / odd)
    assert (shown.code, refused.code) == (0, 1)
    assert set(CONTROL.findall(shown.out + shown.err + refused.err)) == {"\n"}
    if "--json" in more:
        assert shown.json()["trace"] == [odd]
    else:
        assert "a\\x1b[2J\\u202e\\x9bé" in shown.out


def bag(*items):
    return f"{len(items)} 50\n" + "\n".join(items)


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("qbf", "1 2 0\n" * 34, "up to 33 clauses, and the formula has 34"),
        ("qbf", " or ".join("bcdfghijklmnopq"), "up to 14 variables, and the formula has 15"),
        ("sat", " or ".join("abcdefghijkl"), "up to 10 variables, and the formula has 12"),
        ("knapsack", bag("3 15", "4 2"), "weights of up to 9, and an item's weight is 15"),
        ("knapsack", bag("0 1", "4 2"), "values of at least 1, and an item's value is 0"),
        (
            "knapsack",
            bag("30 1", "4 2"),
            "values of up to 9, and an item's value is 30, or 15 without the common factor",
        ),
        ("knapsack", bag(*["1 2"] * 11), "up to 10 items, and the problem has 11"),
        (
            "einstein",
            "There are 2 houses.\n- Name: Al, Bo\n- Pet: cat, emu\n1. Al is the cat owner.\n"
            + "2. Al is in the first house.\n" * 42,
            "up to 42 clues, and the puzzle has 43",
        ),
        (
            "sat20",
            " ".join(map(str, [*range(1, 22), 0])),
            "up to 20 variables, and the formula has 21",
        ),
    ],
)
def test_a_range_is_said_in_the_problems_terms(name, text, reason):
    solution = cot_jax.solve(cot_jax.load_model(name), text)
    assert solution.reason == f"the problem is out of range: this model knows {reason}"


def test_a_model_for_five_houses_says_so():
    model = cot_jax.load_model("einstein")
    tokens = [token.replace("houses=6", "unused") for token in model.export.vocabulary.tokens]
    model = dataclasses.replace(model, export=model.export._replace(vocabulary=Vocabulary(tokens)))
    clues = " ".join(f"#1 {c}{k} found_at {k}" for c in "AB" for k in range(1, 6))
    solution = cot_jax.solve(model, f"houses=6 categories=2 {clues}")
    assert solution.reason.endswith("this model knows up to 5 houses, and the puzzle has 6")


@pytest.mark.parametrize(
    ("name", "text", "known"),
    [
        ("arithmetic", "12345 + 7", "numbers of up to 4 digits, and the expression has 12345"),
        ("arithmetic", "1" + " + 1" * 30, "up to 8 operations, and the expression has 30"),
        ("sat", "1 2 3 0\n" * 44, "formulas of up to 129 literals, and this one has 132"),
    ],
    ids=["digits", "operations", "literals"],
)
def test_a_failure_on_what_was_never_learnt_says_so(cli, name, text, known):
    result = cli("solve", f"--model={name}", f"--text={text}", "--eval.budget=8")
    assert f"this model knows {known}" in result.out


def test_markers_need_no_spaces_in_python_either():
    model = cot_jax.load_model("sat")
    spaced = "[CALL] True [SEP] Answer: True [RETURN]"
    glued = "[CALL]True[SEP]Answer: True[RETURN]"
    np.testing.assert_allclose(*cot_jax.log_probs(model, ["1", "1"], [spaced, glued]), atol=1e-4)
