"""Reads a PDDL problem of the blocksworld with four operators, or a prompt."""

import collections
import functools
import re
import sys
from collections.abc import Iterator
from typing import Any

from cot_jax.errors import InputError, excerpt
from cot_jax.tasks.blocksworld.planner import spell
from cot_jax.tasks.blocksworld.world import AIR, TABLE, World

MAX_BLOCKS = 200
MAX_BRACKETS = 5_000

_ARITY = {"on": 2, "ontable": 1, "clear": 1, "holding": 1, "handempty": 0}

Fact = tuple[str, ...]


def read_world(text: str) -> World:
    """The problem in a text. PDDL knows no letter case."""
    if re.match(r"\s*blocks\s+#", text):
        return _from_prompt(" ".join(text.split()))
    problem = _parsed(re.sub(r";[^\r\n]*", "", text).lower())
    names = tuple(sorted((str(block.name) for block in problem.objects), key=_natural))
    if not 0 < len(names) <= MAX_BLOCKS:
        raise InputError(f"it has {len(names):,} blocks, and may have 1 to {MAX_BLOCKS}")
    start = sorted(fact for each in problem.init for fact in _facts(each, names, ":init"))
    world = _world(names, start)
    goals = set()
    for kind, *blocks in _facts(problem.goal, names, ":goal"):
        numbers = [names.index(block) + 1 for block in blocks]
        if kind == "holding":
            raise InputError("a goal of holding a block is not taken; a plan ends with a free hand")
        if numbers:
            goals.add((AIR, numbers[0]) if kind == "clear" else (numbers[0], [*numbers, TABLE][1]))
    return world._replace(goals=tuple(sorted(goals)))


def _natural(name: str) -> tuple[int, str]:
    return len(name), name


@functools.cache
def _parser() -> Any:
    from pddl.parser.problem import ProblemParser  # It takes a moment to build its grammar.

    return ProblemParser()


def _parsed(text: str) -> Any:
    if re.match(r"\s*\(\s*define\s*\(\s*domain\b", text):
        raise InputError("this is a PDDL domain; give a problem, which opens (define (problem")
    if (domain := re.search(r"\(\s*:domain\s+([^\s()]+)", text)) and "block" not in domain[1]:
        raise InputError(f"its domain is {excerpt(domain[1], 40)!r}, and only blocksworld is known")
    if text.count("(") > MAX_BRACKETS or len(text.split()) > 4 * MAX_BRACKETS:
        raise InputError(f"it is longer than the limit of {MAX_BRACKETS:,} facts")
    if found := re.search(r"\(\s*(or|imply|exists|forall)[\s(]", text):
        raise InputError(f"it has ({found[1]} ...), and a goal may only join facts with (and ...)")
    limit = getattr(sys, "tracebacklimit", None)
    try:
        return _parser()(text)
    except Exception as error:  # The parser's errors have no common base.
        line, found = getattr(error, "line", None), getattr(error, "token", None)
        cause = f"unexpected {excerpt(str(found), 40)!r}" if found else str(error).split("\n")[0]
        cause = "it ends too soon; is a bracket missing?" if found == "" else excerpt(cause)
        raise InputError(f"not a PDDL problem: {cause}", line) from None
    finally:  # A parser that fails leaves it at 0, which hides every later traceback.
        sys.tracebacklimit = limit  # type: ignore[assignment]


def _facts(formula: Any, names: tuple[str, ...], part: str) -> Iterator[Fact]:
    kind, shown = type(formula).__name__, excerpt(str(formula), 60)
    if kind == "And":
        yield from (fact for each in formula.operands for fact in _facts(each, names, part))
        return
    if kind != "Predicate" or _ARITY.get(str(formula.name)) != len(formula.terms):
        known = "(on x y), (ontable x), (clear x), (holding x) and (handempty)"
        raise InputError(f"{part} has {shown}; the blocksworld of four operators has {known}")
    blocks = [str(term.name) for term in formula.terms]
    if not set(blocks) <= set(names):
        raise InputError(f"{part} has {shown}, with a block that is not among the :objects")
    yield str(formula.name), *blocks


def _world(names: tuple[str, ...], start: list[Fact]) -> World:
    """The start, which must describe real towers in full."""
    number = {name: k for k, name in enumerate(names, 1)}
    places = collections.defaultdict(list)
    for kind, *blocks in start:
        if kind in ("on", "ontable", "holding"):
            places[blocks[0]].append(number[blocks[1]] if kind == "on" else TABLE)
    for name in names:
        if len(places[name]) != 1:
            raise InputError(f":init gives {name} {len(places[name])} places, and it needs one")
    held = next((number[blocks[0]] for kind, *blocks in start if kind == "holding"), 0)
    world = World(names, tuple(places[name][0] for name in names), (), held)
    _check_towers(world)
    stated, true = {" ".join(fact) for fact in start}, world.facts()
    if extra := sorted(stated - true):
        raise InputError(f":init has ({extra[0]}), which its other facts rule out")
    if missing := sorted(true - stated):
        raise InputError(f":init lacks ({missing[0]}), which follows from its other facts")
    return world


def _check_towers(world: World) -> None:
    for support, count in collections.Counter(filter(None, world.below)).items():
        if count > 1 or support == world.held:
            cause = f"{count} blocks on" if count > 1 else "a block on the held block"
            raise InputError(f":init has {cause} {world.names[support - 1]}")
    standing = {block for tower in world.towers() for block in tower}
    if floating := [name for k, name in enumerate(world.names, 1) if k not in standing]:
        raise InputError(f"in :init, {floating[0]} is in a ring of blocks that reaches no table")


def _from_prompt(text: str) -> World:
    def number(place: str) -> int:
        return int(place[2:]) if place != "table" else TABLE

    below = {int(k): number(at) for k, at in re.findall(r"@(\d{1,3}) (table|at\d{1,3})\b", text)}
    wishes = re.findall(r" (\d{1,3}):((?: table| to\d{1,3})++)", text)
    goals = {(int(k), number(place)) for k, places in wishes for place in places.split()}
    held = int(found[1]) if (found := re.search(r"holding b(\d{1,3})", text)) else 0
    blocks = range(1, len(below) + 1)
    named = {held, *below, *below.values(), *(block for goal in goals for block in goal)}
    if below and named - {0} == set(below) == set(blocks) and (AIR, TABLE) not in goals:
        names = tuple(f"b{k}" for k in blocks)
        world = World(names, tuple(below[k] for k in blocks), tuple(sorted(goals)), held)
        _check_towers(world)
        if " ".join(spell(world)) == text and not (held and below[held]):
            return world
    raise InputError("this opens as a prompt of blocksworld, but is that of no problem")
