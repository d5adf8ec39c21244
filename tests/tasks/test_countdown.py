"""Countdown's search, checker and reader."""

import itertools
import json
import random
import runpy
from fractions import Fraction
from pathlib import Path

import pytest

import cot_jax
from cot_jax.config.schema import TaskConfig
from cot_jax.errors import InputError
from cot_jax.pencil.trace import Trace
from cot_jax.pencil.vocabulary import SPECIAL
from cot_jax.tasks.countdown import search
from cot_jax.tasks.countdown.puzzle import Puzzle, expression_for, is_solution, read_puzzle
from cot_jax.tasks.countdown.task import Countdown
from cot_jax.tasks.example import Example
from cot_jax.tasks.splits import problems

TASK = Countdown(TaskConfig(name="countdown", size="3-5"))
TOKENS = {*TASK.vocabulary(), *SPECIAL}


def drawn(size, count, top):
    rng = random.Random(size)
    return [
        Puzzle(tuple(rng.choices(range(top), k=size)), rng.randrange(top * 2)) for _ in range(count)
    ]


def reachable(values):
    """By trying every operation on every ordered pair."""
    if len(values) == 1:
        return set(values)
    found = set()
    for i, j in itertools.permutations(range(len(values)), 2):
        x, y, rest = values[i], values[j], [v for k, v in enumerate(values) if k not in (i, j)]
        for value in {x + y, x - y, x * y, *([x / y] if y else [])}:
            found |= reachable([*rest, value])
    return found


@pytest.mark.parametrize(("size", "count"), [(3, 100), (4, 25)])
def test_the_exact_search_finds_what_brute_force_does(size, count):
    for puzzle in drawn(size, count, 14):
        found = expression_for(puzzle)
        assert bool(found) == (puzzle.target in reachable(list(map(Fraction, puzzle.numbers))))
        assert is_solution(puzzle, found or "unsolvable")


def test_a_hasty_search_skips_branches_and_still_finds_every_solution():
    task = cot_jax.load_experiment("countdown_pencil", {"task.options": "hasty=1"}).task
    examples = [Example.of(task, puzzle).solved() for puzzle in drawn(4, 60, 30)]
    assert all(example.verdict(example.answer) for example in examples)
    assert sum("skip-" in example.trace for example in examples) > 20
    assert any("again" in x.trace and x.answer != "unsolvable" for x in examples)
    assert all(Example.of(task, x.problem).solved().trace == x.trace for x in examples)


@pytest.mark.parametrize(
    ("size", "count", "top"), [(3, 300, 12), (4, 80, 12), (4, 40, 99), (5, 6, 99)]
)
def test_the_teacher_is_right_and_its_quick_twin_agrees(size, count, top):
    for puzzle in drawn(size, count, top):
        values = (puzzle.target, *puzzle.numbers)
        assert bool(search.search(values, Trace())) == search.succeeds(values)
        example = Example.of(TASK, puzzle).solved()
        assert example.verdict(example.answer)
        assert len(example.trace) <= TASK.most_tokens(puzzle)
        if set(example.trace) <= TOKENS:
            assert example.answer_in(example.trace) == example.answer


@pytest.mark.parametrize("size", [3, 4, 5])
def test_a_sketch_of_a_sampled_puzzle_is_in_range_and_keeps_its_solution(size):
    rng = random.Random(0)
    for _ in range(40):
        example = Example.of(TASK, TASK.sample(rng, size)).sketched(300, rng)
        assert set(example.trace) <= TOKENS
        assert example.verdict(example.answer_in(example.trace))
        assert ("found" in example.trace) == (example.answer != "unsolvable")


def test_a_puzzle_that_needs_fractions_is_solved_beyond_any_models_tokens():
    example = Example.of(TASK, puzzle := Puzzle((3, 3, 8, 8), 24)).solved()
    assert example.answer == "8 / (3 - 8 / 3)"
    assert not set(example.trace) <= TOKENS
    assert not is_solution(puzzle, "unsolvable")


@pytest.mark.parametrize(
    "answer", ["79 - 44 + 16", "79 - 29", "79 - 44 + 15 + 0", "79 + 44 + 15", "15 / (44 - 44)", "-"]
)
def test_the_checker_refuses_a_wrong_expression(answer):
    assert is_solution(Puzzle((15, 44, 79), 50), "79 - 44 + 15")
    assert not is_solution(Puzzle((15, 44, 79), 50), answer)


def test_a_slip_in_a_step_is_not_repaired():
    puzzle = Puzzle((15, 44, 78), 50)
    answer = TASK.read_answer(puzzle, "78 - 44 = 35 ; 35 + 15 = 50 ;".split())  # noqa: SIM905
    assert answer == "78 - 44 + 15"
    assert not TASK.accepts_answer(puzzle, answer)
    assert TASK.read_answer(puzzle, ["78", "-", "44", "=", ";"]) is None
    needless = "3 * 3 = 7 ; 79 - 44 = 35 ; 35 + 15 = 50 ;"
    assert TASK.read_answer(Puzzle((15, 44, 79), 50), needless.split()) is None
    assert TASK.describe(puzzle, answer) == answer


@pytest.mark.parametrize(
    "text", ["15,44,279->50", "[15, 44, 279] = 50\r\n", "15\t44 279 → 50", "15 44 200+ 79 -> 50"]
)
def test_a_puzzle_is_read_as_it_is_typed(text):
    assert read_puzzle(text) == Puzzle((15, 44, 279), 50)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("15 44 79 50", "expected numbers and a target"),
        ("1 2 -> 3", "3 to 5 numbers, and this has 2"),
        ("1 2 3 -> 4 5", "one target"),
        ("1 2.5 3 -> 4", "found '2.5'"),
        ("1,500 20 3 -> 4", "found '1,500'"),
        ("1 2 3 -> -4", "with no sign"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        read_puzzle(text)


@pytest.mark.parametrize("name", ["countdown3", "countdown4", "game24"])
def test_the_search_solves_the_public_puzzles(name, reference):
    for line in (reference / "benchmarks" / f"{name}.jsonl").read_text().splitlines():
        numbers, target = read_puzzle(json.loads(line)["problem"])
        assert search.succeeds((target, *numbers))


def test_the_lines_that_are_held_out_are_those_that_training_never_draws(tmp_path):
    lines = {
        split: [
            json.dumps({"problem": TASK.describe_problem(example.problem)})
            for example in itertools.islice(problems(TASK, split, 0), 6)
        ]
        for split in ("train", "eval")
    }
    (path := tmp_path / "both.jsonl").write_text("\n".join(lines["train"] + lines["eval"]))
    script = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "held_out.py"))
    assert script["held_out"]("countdown", path) == lines["eval"]
