"""What `cot-jax train --tpu` checks and passes on, before gcloud runs."""

from pathlib import Path

import pytest

from tests.cloud.standins.cloud import ONE_HOST

QBF = ("--exp=qbf_pencil", "--task.size=2")


@pytest.fixture
def dry_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))  # The real gcloud is out of reach.
    return lambda *words: cli("train", *ONE_HOST, "--dry_run", *words)


def test_settings_reach_the_tpu_at_the_paper_scale(dry_run):
    result = dry_run(*QBF, "--sweep=seed=1,2", "--sweep_index=1")
    assert result.code == 0, result.err
    (start,) = (line for line in result.out.splitlines() if "worker.sh start" in line)
    assert {*QBF, "--sweep=seed=1,2", "--sweep_index=1", "--scale=paper"} <= set(start.split())


def test_an_experiment_may_start_from_a_bundled_model(dry_run):
    result = dry_run("--exp=countdown_rl")
    assert result.code == 0, result.err


def test_a_named_sweep_reaches_the_tpu_as_a_command_that_it_accepts(dry_run):
    sweeps = ["accuracy", "exp=qbf_pencil", "task.size=3"]
    result = dry_run(*(f"--sweep={sweep}" for sweep in sweeps))
    (start,) = (line for line in result.out.splitlines() if "worker.sh start" in line)
    sent = [word for word in start.split() if word.startswith(("--sweep=", "--exp="))]
    assert sent == [f"--sweep={sweep}" for sweep in sweeps]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--data.batch=12"], "8 devices"),
        (["--sweep=seed=1,2", "--sweep_index=2"], "--sweep_index must be from 0 to 1"),
        (["--sweep=seed=1,2", "--sweep_index=-1"], "--sweep_index must be from 0 to 1"),
    ],
)
def test_a_mistake_is_refused_before_there_is_a_tpu(dry_run, words, message):
    result = dry_run(*QBF, *words)
    assert (result.code, result.out) == (1, "")
    assert message in result.err


def test_traces_that_experiment_files_name_are_sent_only_if_all_agree(cli, dry_run):
    traces = cli("data", "--exp=qbf_pencil", "--task.size=3", "--count=60").out
    for name, file in (("a", "one.jsonl"), ("b", "two.jsonl"), ("c", "one.jsonl")):
        Path(file).write_text(traces, encoding="utf-8")
        Path(f"{name}.py").write_text(f"SETTINGS = {{'task.traces': '{file}'}}")
    for others in ("b.py", "two.jsonl"):
        result = dry_run(f"--sweep=exp=a.py,{others}")
        assert (result.code, result.out) == (1, "")
        assert "differ in task.traces" in result.err
    result = dry_run("--sweep=exp=a.py,c.py")
    assert result.code == 0, result.err
    assert "--task.traces=.cot-jax/job/files/" in result.out
    assert "/one.jsonl" in result.out
