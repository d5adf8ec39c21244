"""Blocksworld's planner, checker and reader."""

import itertools
import json
import random
import sys

import pytest
from unified_planning.engines.plan_validator import SequentialPlanValidator
from unified_planning.io import PDDLReader

from cot_jax.config.schema import TaskConfig
from cot_jax.errors import InputError
from cot_jax.pencil.rule import remainder
from cot_jax.pencil.vocabulary import SPECIAL
from cot_jax.tasks.blocksworld.task import Blocksworld
from cot_jax.tasks.blocksworld.world import has_plan, is_valid, shortest
from cot_jax.tasks.example import Example

TASK = Blocksworld(TaskConfig(name="blocksworld", size="2-15"))
SUSSMAN = """; Sussman's anomaly
(define (problem anomaly) (:domain blocksworld-4ops)
  (:objects a b c)
  (:init (handempty) (ontable a) (ontable b) (on c a) (clear b) (clear c))
  (:goal (and (on a b) (on b c))))
"""
DOMAIN = """(define (domain blocksworld-4ops) (:requirements :strips)
(:predicates (on ?x ?y) (ontable ?x) (clear ?x) (holding ?x) (handempty))
(:action pick-up :parameters (?x) :precondition (and (handempty) (ontable ?x) (clear ?x))
 :effect (and (not (handempty)) (not (ontable ?x)) (not (clear ?x)) (holding ?x)))
(:action put-down :parameters (?x) :precondition (holding ?x)
 :effect (and (not (holding ?x)) (handempty) (ontable ?x) (clear ?x)))
(:action unstack :parameters (?x ?y) :precondition (and (handempty) (on ?x ?y) (clear ?x))
 :effect (and (not (handempty)) (not (on ?x ?y)) (not (clear ?x)) (holding ?x) (clear ?y)))
(:action stack :parameters (?x ?y) :precondition (and (holding ?x) (clear ?y))
 :effect (and (not (holding ?x)) (not (clear ?y)) (handempty) (on ?x ?y) (clear ?x))))
"""


def drawn(size, count):
    rng = random.Random(size)
    return [TASK.sample(rng, size) for _ in range(count)]


def pddl(world):
    start = " ".join(f"({fact})" for fact in sorted(world.facts()))
    goal = " ".join(f"({world.fact(*goal)})" for goal in world.goals)
    return (
        f"(define (problem p) (:domain blocksworld-4ops) (:objects {' '.join(world.names)}) "
        f"(:init {start}) (:goal (and (handempty) {goal})))"
    )


def fewest_by_search(world):
    """Breadth-first over every move of a clear block."""
    blocks, states, seen = range(1, len(world.names) + 1), {world.below}, set()
    moves = 0
    while states:
        for below in states:
            if all(below[top - 1] == on if top else on not in below for top, on in world.goals):
                return 2 * moves
        seen |= states
        states = {
            (*below[: block - 1], on, *below[block:])
            for below in states
            for block, on in itertools.permutations([0, *blocks], 2)
            if block and block not in below and not (on and on in below)
        } - seen
        moves += 1
    return None


@pytest.mark.parametrize("size", [2, 3, 5, 15])
def test_the_teacher_is_right_and_its_trace_leaves_only_the_plan(size):
    tokens = {*TASK.vocabulary(), *SPECIAL}
    for world in drawn(size, 150):
        example = Example.of(TASK, world).solved()
        assert example.verdict(example.answer)
        assert TASK.read_answer(world, remainder(example.trace)) == example.answer
        assert {*example.prompt, *example.trace} <= tokens
        assert TASK.parse(" ".join(example.prompt)) == world


def test_a_written_problem_reads_back():
    assert all(TASK.parse(pddl(world)) == world for world in drawn(12, 40))


@pytest.mark.parametrize(("size", "count"), [(3, 200), (5, 60)])
def test_solvability_and_the_shortest_length_are_those_of_a_full_search(size, count):
    for world in drawn(size, count):
        fewest = fewest_by_search(world)
        assert has_plan(world) == (fewest is not None)
        assert fewest is None or world.held or shortest(world) == fewest


def lifts(plan):
    """What undoes a plan's last action, and leaves a block in the hand."""
    return [x.replace("stack", "unstack").replace("put-down", "pick-up") for x in plan[-1:]]


def test_a_plan_that_ends_with_a_full_hand_is_wrong():
    world = TASK.parse(SUSSMAN.replace("(on a b) (on b c)", "(handempty) (clear a)"))
    assert not is_valid(world, ["(unstack c a)"])
    assert is_valid(world, ["(unstack c a)", "(put-down c)"])


def test_the_checker_agrees_with_an_outside_validator():
    rng, reader, verdicts = random.Random(0), PDDLReader(), []
    for world in filter(has_plan, drawn(4, 14)):
        problem = reader.parse_problem_string(DOMAIN, pddl(world))
        plan = Example.of(TASK, world).solved().answer
        swapped = [action.replace(rng.choice(world.names), "b1") for action in plan]
        for tried in (plan, plan[:-1], plan[2:], plan[:2] + plan, swapped, plan + lifts(plan)):
            theirs = reader.parse_plan_string(problem, "\n".join(tried))
            status = SequentialPlanValidator().validate(problem, theirs).status
            verdicts.append(is_valid(world, tried))
            assert verdicts[-1] == (status.name == "VALID")
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8


def test_a_plan_has_the_users_names_and_is_measured():
    example = Example.of(TASK, world := TASK.parse(SUSSMAN)).solved()
    assert example.answer == [
        *("(unstack c a)", "(put-down c)", "(pick-up b)"),
        *("(stack b c)", "(pick-up a)", "(stack a b)"),
    ]
    assert TASK.measures_of(world, [*example.answer] * 2) == {"length_over_shortest": 2}
    assert not example.verdict("unsolvable")
    assert example.answer_in(["plan", "pick-up", "b4", "end"]) is None


@pytest.mark.parametrize(
    "text",
    [
        SUSSMAN.upper(),
        SUSSMAN.replace("\n", "\r\n"),
        SUSSMAN.replace("a b c)", "c b a - block)").replace("blocksworld-4ops", "BLOCKS"),
        SUSSMAN.replace("(on a b)", "(on a b) (handempty) (and (on a b)) ; twice\n"),
    ],
)
def test_other_spellings_are_the_same_problem(text):
    assert TASK.parse(text) == TASK.parse(SUSSMAN)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("blocksworld-4ops", "logistics", "its domain is 'logistics'"),
        ("(problem anomaly)", "(domain blocks)", "this is a PDDL domain"),
        ("(clear b)", "", r"lacks \(clear b\)"),
        ("(clear b)", "(clear b) (clear a)", r"has \(clear a\), which"),
        ("(handempty)", "(arm-empty)", r"has \(arm-empty\); the blocksworld"),
        ("(ontable b)", "(on b a)", "2 blocks on a"),
        ("(ontable a)", "(on a c)", "ring of blocks"),
        ("(ontable b)", "", "gives b 0 places"),
        ("(on a b)", "(on a z)", "z"),
        ("(on a b)", "(not (on a b))", r":goal has \(not"),
        ("(on a b)", "(or (on a b) (on b a))", r"it has \(or"),
        ("(on a b)", "(holding a)", "a goal of holding"),
        ("c))))", "c)))", "is a bracket missing"),
    ],
)
def test_a_mistake_is_named(old, new, cause):
    with pytest.raises(InputError, match=cause):
        TASK.parse(SUSSMAN.replace(old, new))
    assert getattr(sys, "tracebacklimit", None) is None


@pytest.mark.parametrize("name", ["blocksworld", "blocksworld_hard", "blocksworld_unsolvable"])
def test_planbench_is_read_and_the_teacher_solves_it(name, reference):
    for line in (reference / "benchmarks" / f"{name}.jsonl").read_text().splitlines():
        example = Example.of(TASK, TASK.parse(json.loads(line)["problem"])).solved()
        assert example.verdict(example.answer)
        assert (example.answer == "unsolvable") == name.endswith("unsolvable")
