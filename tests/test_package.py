"""Each way to install, in a fresh environment outside the checkout. It uses what is committed."""

import json
import subprocess
import sys

import pytest

from tests.runs import ROOT, TINY, flags


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_an_installed_package_trains_and_solves(kind, tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True)

    run("git", "clone", "--quiet", ROOT, "source")
    source = f"git+{(tmp_path / 'source').as_uri()}"
    if kind != "git":
        run(sys.executable, "-m", "build", f"--{kind}", "--outdir=dist", "source")
        [source] = (tmp_path / "dist").iterdir()
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--quiet", "--no-compile", source)
    run("rm", "-rf", "source")

    bundled = run("env/bin/cot-jax", "solve", "--model=arithmetic", "--text=3 x 5 + 2", "--json")
    assert json.loads(bundled.stdout)["answer"] == 17
    run("env/bin/cot-jax", "train", "--exp=qbf_pencil", *flags(TINY | {"data.workers": 1}))
    solve = ["solve", "--model=runs/qbf_pencil", "--text=(1 | 2)", "--eval.budget=9"]
    assert run("env/bin/cot-jax", *solve, "--html=page.html").stdout.endswith("s cnf -1 2 1\n")
    assert "<script" in (tmp_path / "page.html").read_text(encoding="utf-8")
    cloud = ["--tpu=a", "--zone=us-west4-a", "--accelerator=v5litepod-8", "--dry_run"]
    assert "gcloud" in run("env/bin/cot-jax", "train", "--exp=qbf_pencil", *cloud).stdout
