"""Puzzles: the sampler, both solvers against python-sat, and what the trace promises a model."""

import dataclasses
import itertools
import json
import os
import random
import subprocess
import sys

import pytest
from pysat.solvers import Solver

from cot_jax.config.schema import TaskConfig
from cot_jax.errors import InputError, UserError
from cot_jax.pencil import trace
from cot_jax.pencil.rule import conclusion, longest_context, replay
from cot_jax.tasks.einstein import exact
from cot_jax.tasks.einstein.puzzle import PLACING, RELATIONS, Clue, blank
from cot_jax.tasks.einstein.task import Einstein
from cot_jax.tasks.example import Example
from cot_jax.tasks.splits import examples

# The differences, b's house less a's, that each relation allows.
GAPS = {
    "same_house": {0},
    "found_at": {0},
    "not_at": set(range(-5, 6)) - {0},
    "direct_left": {1},
    "left_of": {1, 2, 3, 4, 5},
    "right_of": {-1, -2, -3, -4, -5},
    "side_by_side": {-1, 1},
    "one_between": {-2, 2},
    "two_between": {-3, 3},
}


def einstein(size="3"):
    return Einstein(TaskConfig(name="einstein", size=size))


def sampled(size, count, split="train"):
    return list(itertools.islice(examples(einstein(size), split, 0), count))


def sat_solutions(puzzle):
    """Up to two solutions by python-sat, each in the form of an answer."""
    size, values = puzzle.houses, range(len(puzzle.values))
    houses = range(size)
    at = [[1 + value * size + house for house in houses] for value in values]
    clauses = list(at)
    for a, b in itertools.combinations(values, 2):
        if a // size == b // size:
            clauses += [[-at[a][house], -at[b][house]] for house in houses]
    for relation, a, b in puzzle.clues:
        for x, y in itertools.product(houses, [b] if relation in PLACING else houses):
            if y - x not in GAPS[relation]:
                clauses.append([-at[a][x]] if relation in PLACING else [-at[a][x], -at[b][y]])
    with Solver(bootstrap_with=clauses) as solver:
        return [
            [
                {
                    puzzle.categories[v // size]: puzzle.values[v]
                    for v in values
                    if at[v][h] in model
                }
                for h in houses
            ]
            for model in map(set, itertools.islice(solver.enum_models(), 2))
        ]


@pytest.mark.parametrize(
    ("size", "count"), [("2", 40), ("3", 60), ("4x3", 20), ("2x6", 10), ("6x2", 10), ("5-6", 6)]
)
def test_sampled_puzzles_have_one_solution_and_no_spare_clue(size, count):
    task = einstein(size)
    for example in sampled(size, count):
        puzzle, clues = example.problem, example.problem.clues
        assert sat_solutions(puzzle) == [example.answer]
        for k in range(len(clues)):
            fewer = dataclasses.replace(puzzle, clues=clues[:k] + clues[k + 1 :])
            assert len(sat_solutions(fewer)) == 2
        assert task.read_answer(puzzle, conclusion(example.trace)) == example.answer
        assert task.parse(" ".join(example.prompt)) == puzzle
        assert task.size_of(puzzle) == example.size
        assert {*example.prompt, *example.trace} - {*task.vocabulary()} == {
            "[CALL]",
            "[SEP]",
            "[RETURN]",
        }


def test_both_solvers_agree_with_python_sat_on_arbitrary_clues():
    rng, task, seen = random.Random(0), einstein(), set()
    for _ in range(600):
        houses = rng.randint(2, 4)
        clues = []
        for relation in rng.choices(list(RELATIONS), k=rng.randint(0, 2 * houses)):
            a, b = rng.sample(range(2 * houses), 2)
            clues.append(Clue(relation, a, b % houses if relation in PLACING else b))
        puzzle = dataclasses.replace(blank(houses, 2), clues=tuple(clues))
        expected = sat_solutions(puzzle)
        seen.add(len(expected))
        assert len(exact.two_solutions(puzzle)) == len(expected)
        if not expected:
            with pytest.raises(InputError, match="no solution"):
                Example.of(task, puzzle).solved()
        elif len(expected) == 1:
            assert [Example.of(task, puzzle).solved().answer] == expected
    assert seen == {0, 1, 2}


def test_large_puzzles_are_sampled_within_the_limit_on_a_trace(monkeypatch):
    monkeypatch.setattr(trace, "MAX_TOKENS", 9000)  # About the median.
    assert max(len(example.trace) for example in sampled("6", 6)) <= 9000


def test_all_nine_relations_are_sampled():
    assert {clue.relation for one in sampled("4", 30) for clue in one.problem.clues} == set(GAPS)


def test_a_set_is_copied_from_the_context_unless_it_is_narrowed_in_plain_sight():
    narrowings = set()
    for example in sampled("3-4", 60):
        names, narrowing = set(example.problem.tokens), None
        for index, context in enumerate(replay(example.trace)):
            token, before = example.trace[index], context[:-1]
            if token not in names and not token.isdigit():
                narrowing = token if token in ("=>", "[CALL]", "[RETURN]") else None
            if not (token.isdigit() and before[-1] in names):
                continue
            earlier = [b for a, b in itertools.pairwise(before) if a == before[-1]]
            latest = earlier[-1] if earlier else "1234"[: example.size]
            if token != latest:
                assert set(token) < set(latest)
                narrowings.add(before[-2] if narrowing == "[RETURN]" else narrowing)
    # By a rule, by a guess, and by a guess that failed.
    assert narrowings == {"=>", "[CALL]", "fail"}


def test_the_end_of_a_round_follows_from_two_words_in_the_context():
    seen = set()
    for example in sampled("3-4", 60):
        for token, context in zip(example.trace, replay(example.trace), strict=True):
            if token in ("again", "guess", "solved") and "[SEP]" not in context:
                unchanged = "guess" if "open" in context else "solved"
                assert token == ("again" if "=>" in context else unchanged)
                seen.add(token)
    assert len(seen) == 3


@pytest.mark.parametrize("count", [40, pytest.param(1000, marks=pytest.mark.slow)])
def test_the_longest_context_at_5x5(count):
    assert max(longest_context(one.prompt, one.trace) for one in sampled("5", count)) <= 1500


@pytest.mark.parametrize("name", ["einstein", "zebra_1962"])
def test_the_classic_puzzles(reference, name):
    task, folder = einstein("5"), reference / "puzzles"
    puzzle = task.parse((folder / f"{name}.json").read_text())
    example = Example.of(task, puzzle).solved()
    assert example.answer == json.loads((folder / f"{name}.solution.json").read_text())
    assert task.read_answer(puzzle, conclusion(example.trace)) == example.answer
    assert set(example.prompt) <= set(task.vocabulary())


@pytest.mark.parametrize(
    "text",
    [
        "",
        "fail",
        "Answer: A1 1 A2 2 B1 2",
        "Answer: A1 1 A2 1 B1 2 B2 1",
        "Answer: A1 12 A2 2 B1 2 B2 1",
        "Answer: A1 1 A2 3 B1 2 B2 1",
        "Answer: A1 1 A1 2 B1 2 B2 1",
        "[CALL] A1 1 A2 2 B1 2 B2 1",
    ],
)
def test_only_a_whole_grid_is_an_answer(text):
    assert einstein().read_answer(blank(2, 2), text.split()) is None


def test_canonical_ignores_the_order_and_direction_of_clues():
    task, heading = einstein(), "houses=3 categories=2 #1 B1 found_at 1"
    one, same, other = (
        task.canonical(task.parse(f"{heading} {clues}"))
        for clues in (
            "#2 A1 same_house B1 #3 A2 left_of A3 #4 B2 left_of B3",
            "#2 B3 right_of B2 #3 A2 left_of A3 #4 B1 same_house A1",
            "#2 A1 same_house B1 #3 A2 left_of A3 #4 B2 right_of B3",
        )
    )
    assert one == same != other


def test_even_the_smallest_puzzles_are_split():
    train, held_out = (
        {einstein().canonical(one.problem) for one in sampled("2", 100, split)}
        for split in ("train", "eval")
    )
    assert len(held_out) > 5
    assert not train & held_out


def test_adapt_drops_spare_clues_and_keeps_the_answer():
    task = einstein()
    for example in sampled("3", 10):
        doubled = dataclasses.replace(example.problem, clues=example.problem.clues * 5)
        assert task.adapt(doubled) == example.problem


@pytest.mark.parametrize("size", ["1", "7", "3x7", "1x3", "5-7"])
def test_sizes_out_of_range(size):
    with pytest.raises(UserError, match="2 to 6 houses"):
        einstein(size)


def test_a_contradiction_among_free_categories_is_found_in_few_guesses(monkeypatch):
    text = "houses=6 categories=6 #1 F1 side_by_side F2 #2 F2 side_by_side F3 #3 F3 side_by_side F1"
    monkeypatch.setattr(exact, "MAX_GUESSES", 100)
    with pytest.raises(InputError, match="no solution"):
        einstein().parse(text)
    monkeypatch.setattr(exact, "MAX_GUESSES", 1)
    with pytest.raises(InputError, match="limit of 1 guesses"):
        einstein().parse(text)


def test_data_does_not_depend_on_the_hash_seed():
    code = """
from cot_jax.config.schema import TaskConfig
from cot_jax.tasks.einstein.task import Einstein
from cot_jax.tasks.knapsack.task import Knapsack
from cot_jax.tasks.splits import examples
for task in Einstein(TaskConfig(size="3,4x3")), Knapsack(TaskConfig(size="2-6")):
    print(task.vocabulary(), *zip(range(10), examples(task, "eval", 1)))
"""
    one, other = (
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in ("1", "2")
    )
    assert one == other
    assert b"Answer:" in one


def test_other_shapes_have_one_solution_and_reach_the_model_whole():
    task = Einstein(TaskConfig(name="einstein", size="2-4", options="other_shapes=1"))
    vocabulary, spare = set(task.vocabulary()), []
    for example in itertools.islice(examples(task, "train", 0), 90):
        puzzle = example.problem
        assert sat_solutions(puzzle) == [example.answer]
        assert vocabulary.issuperset(example.prompt)
        assert task.adapt(task.parse(" ".join(example.prompt))) == puzzle
        spare.append(exact.without_spare_clues(puzzle) != puzzle)
    crowded = dataclasses.replace(puzzle, clues=puzzle.clues * 7)
    assert len(task.adapt(crowded).clues) <= len(puzzle.clues)
    assert 10 < sum(spare) < 45


def test_marking_the_last_clue_changes_the_prompt_alone():
    task = Einstein(TaskConfig(name="einstein", size="3", options="mark_last=true"))
    for plain, marked in zip(sampled("3", 10), examples(task, "train", 0), strict=False):
        assert marked.prompt == [*plain.prompt[:-4], "last", *plain.prompt[-4:]]
        assert (marked.trace, marked.problem) == (plain.trace, plain.problem)
        assert task.parse(" ".join(marked.prompt)) == marked.problem
    assert task.vocabulary() == [*einstein().vocabulary(), "last"]
