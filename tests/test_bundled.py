"""The trained models in the package: their size, their cards, and that they solve problems."""

import re
import shlex

import pytest

import cot_jax
from cot_jax.models.export import BUNDLED, bundled_names
from cot_jax.tasks.registry import TASKS
from tests.runs import STORED

FEW = {"qbf": "3", "sat": "3", "sat20": "6", "arithmetic": "3", "einstein": "3", "knapsack": "4"}
FEW |= {"hanoi": "9", "blocksworld": "5", "countdown": "3", "connect4": "4"}
PLAIN = {"arithmetic": "digits=1,other_shapes=0,close=0,patterns=0"}
PLAIN |= {"connect4": "simulations=8,fewer=0,decisive=1"}


def test_every_task_has_a_model():
    assert bundled_names() == sorted(TASKS) == sorted(FEW)


@pytest.mark.parametrize("name", FEW)
def test_a_model_is_small_and_its_card_gives_the_commands_that_make_it(name):
    assert sum(path.stat().st_size for path in (BUNDLED / name).iterdir()) <= 5_000_000
    card = (BUNDLED / name / "README.md").read_text(encoding="utf-8").replace("\\\n", " ")
    stages, workdir = [], None
    for command in re.findall(r"^cot-jax train (.*)", card, re.MULTILINE):
        settings = dict(word.removeprefix("--").split("=", 1) for word in shlex.split(command))
        assert settings.pop("train.init_from", None) == workdir
        exp, scale, workdir = (settings.pop(key, None) for key in ("exp", "scale", "workdir"))
        stages.append(cot_jax.load_experiment(exp, settings, scale=scale))
    shipped = cot_jax.load_model(name)
    assert stages[0].config.model == shipped.export.config.model
    assert stages[-1].config.task == shipped.task.config
    tokens = dict.fromkeys(token for stage in stages for token in stage.vocabulary.tokens)
    assert tuple(tokens) == shipped.export.vocabulary.tokens


@pytest.mark.parametrize("name", FEW)
def test_a_model_solves_unseen_problems_token_for_token(name):
    model = cot_jax.load_model(name)
    plain = {"task.options": PLAIN[name]} if name in PLAIN else {}
    scores = cot_jax.evaluate(model, {"task.size": FEW[name], "eval.count": 8} | plain)
    assert min(scores["accuracy"], scores["exact_trace"]) >= 7 / 8


def test_the_arithmetic_model_works_with_long_numbers():
    settings = {"task.size": "1-2", "eval.count": 40, "eval.skip_verified": True}
    assert cot_jax.evaluate(cot_jax.load_model("arithmetic"), settings)["accuracy"] >= 0.9


def test_the_arithmetic_model_solves_what_people_try_first():
    typed = {"7": 7, "2+2+2+2+2+2+2": 14, "2024 - 1999": 25, "1000 x 1000": 1_000_000}
    attempts = cot_jax.sample(cot_jax.load_model("arithmetic"), list(typed))
    assert [attempt.answer for attempt in attempts] == list(typed.values())


def test_the_formula_in_the_readme_is_solved(cli):
    result = cli("solve", "--model=qbf", "--text=forall 1 exists 2 : (1 | -2) & (-1 | 2)")
    assert (result.code, result.out.splitlines()[-1]) == (10, "s cnf 1 2 2")


def test_a_workdir_comes_before_the_bundled_model_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "qbf").symlink_to(STORED)
    assert cot_jax.load_model("qbf").task.sizes == (1,)
    (tmp_path / "sat").mkdir()  # A folder of formulas, say.
    assert cot_jax.load_model("sat").task.config.name == "sat"
    (tmp_path / "sat" / "config.json").touch()  # A run that has saved nothing yet.
    with pytest.raises(cot_jax.UserError, match=r"no model in sat.*one of arithmetic, blocksworld"):
        cot_jax.load_model("sat")
