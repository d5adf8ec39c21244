"""Hanoi's teacher, referee and reader, and plans that are followed without being kept."""

import collections
import itertools
import json
import random

import pytest

import cot_jax
from cot_jax.config.schema import TaskConfig
from cot_jax.errors import InputError
from cot_jax.evaluation import runner
from cot_jax.pencil.rule import longest_context
from cot_jax.tasks import streaming
from cot_jax.tasks.example import Example
from cot_jax.tasks.hanoi.puzzle import Pegs, Puzzle, read_puzzle
from cot_jax.tasks.hanoi.task import Hanoi
from cot_jax.tasks.splits import problems

TASK = Hanoi(TaskConfig(name="hanoi", size="1-30"))


def distances(disks, goal):
    """By breadth-first search over all legal moves."""
    found, queue = {goal * disks: 0}, collections.deque([goal * disks])
    while queue:
        state = queue.popleft()
        for source, target in itertools.permutations("ABC", 2):
            top = state.find(source)
            moved = state[:top] + target + state[top + 1 :]
            if top >= 0 and target not in state[:top] and moved not in found:
                found[moved] = found[state] + 1
                queue.append(moved)
    return found


@pytest.mark.parametrize("disks", [1, 2, 6])
def test_the_teachers_plans_are_legal_and_the_shortest(disks):
    for start, distance in distances(disks, "B").items():
        example = Example.of(TASK, puzzle := Puzzle(start, "B")).solved()
        pegs = Pegs(puzzle)
        assert len(pegs.read(example.trace)) == distance == example.answer == puzzle.shortest()
        assert (pegs.answer(), pegs.flaw()) == (distance, "")
        assert len(example.trace) <= TASK.most_tokens(puzzle)
        assert TASK.parse(" ".join(example.prompt)) == puzzle


def test_a_billion_moves_cost_their_depth_and_fit_a_small_context():
    example = Example.of(TASK, Puzzle("A" * 30, "C")).sketched(500, random.Random(0))
    assert example.answer == 2**30 - 1
    assert len(example.trace) < 1000
    assert longest_context(example.prompt, example.trace) < 512
    assert set(example.trace) - set(TASK.vocabulary()) == {"[CALL]", "[SEP]", "[RETURN]"}
    assert TASK.most_tokens(example.problem) < 2**31


@pytest.mark.parametrize(
    ("moves", "flaw"),
    [
        ("2:A>C", "move 1 takes disk 2, which is not on top of A"),
        ("1:A>C 2:A>C 1:C>B", "move 2 puts disk 2 on disk 1"),
        ("1:A>A", "move 1 puts disk 1 on disk 1"),
        ("1:A>B 2:A>C", "disks not on the goal peg: 1"),
        ("1:A>B tower2:A>C 2:A>C 1:B>C", ""),
    ],
)
def test_the_referee_names_the_first_flaw(moves, flaw):
    pegs = Pegs(Puzzle("AA", "C"))
    for move in moves.split():
        pegs.read([move])
    assert pegs.flaw() == flaw


@pytest.mark.parametrize(
    "text", ["abca->c", " A B C A → C\r\n", "A, B, C, A => C", "“ABCA –> C”", "ABCA -> CCCC"]
)
def test_a_puzzle_is_read_as_it_is_typed(text):
    assert read_puzzle(text) == Puzzle("ABCA", "C")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ABCA", "expected each disk's peg"),
        ("ABDA -> C", "'D' is none of the pegs"),
        ("AB -> CA", "all disks end on one peg"),
        ("goal C 1@A 2@B", "counts its disks down to 1"),
        ("AB -> ", "all disks end on one peg"),
        ("A" * 65 + "->C", "65 disks, and the limit is 64"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        read_puzzle(text)


def test_direct_writes_the_moves_alone():
    task = cot_jax.load_experiment("hanoi_direct").task
    example = Example.of(task, Puzzle("AA", "C")).sketched(0, random.Random(0))
    assert example.trace == ["1:A>B", "2:A>C", "1:B>C"]


def test_only_sizes_that_decode_quickly_are_scored_unless_others_are_named():
    assert {x.size for x in itertools.islice(problems(TASK, "eval", 0), 60)} == {*range(1, 15)}
    settings = {"task.size": "14-15", "eval.count": 2, "eval.budget": 10}
    assert [*cot_jax.evaluate(cot_jax.load_model("hanoi"), settings)["by_size"]] == ["14", "15"]


def test_a_plan_that_is_not_kept_is_judged_and_written_like_one_that_is(cli, tmp_path, monkeypatch):
    def solved(name):
        moves = tmp_path / name
        result = cli(
            "solve", "--model=hanoi", "--text=ABCABCAAB -> C", "--json", f"--moves={moves}"
        )
        solution = cot_jax.solve(cot_jax.load_model("hanoi"), "ABCABCAAB -> C")
        return json.loads(result.out), moves.read_text(), solution

    fields, moves, whole = solved("whole")
    assert fields["correct"]
    assert fields["answer"] == len(moves.splitlines()) == Puzzle("ABCABCAAB", "C").shortest()
    assert moves.endswith(" C\n")
    monkeypatch.setattr(streaming, "KEPT_TOKENS", 100)
    monkeypatch.setattr(runner, "KEPT_TOKENS", 100)
    *streamed, cut = solved("streamed")
    assert streamed == [fields, moves]
    assert (cut.trace, cut.tokens, cut.reference) == (whole.trace[:100], len(whole.trace), [])
    assert cut.log_prob == pytest.approx(whole.log_prob, abs=1e-5)
    assert "Only the first 100 tokens" in cut.view._repr_html_()


def test_the_right_count_of_wrong_moves_is_not_right(monkeypatch):
    monkeypatch.setattr(Hanoi, "referee", lambda _, puzzle: Pegs(puzzle._replace(start="BB")))
    solution = cot_jax.solve(cot_jax.load_model("hanoi"), "AA -> C")
    assert (solution.answer, solution.correct) == (3, False)
    assert "move 1 takes disk 1, which is not on top of A" in solution.reason


def test_moves_replace_no_input_and_need_a_task_that_has_them(cli, tmp_path):
    (puzzle := tmp_path / "puzzle.txt").write_text("AB -> C")
    assert "an input" in cli("solve", "--model=hanoi", puzzle, f"--moves={puzzle}").err
    assert "streams none" in cli("solve", "--model=qbf", "--text=(1)", f"--moves={puzzle}").err
    assert puzzle.read_text() == "AB -> C"


def test_a_puzzle_that_is_out_of_range_leaves_an_earlier_plan_alone(cli, tmp_path):
    (plan := tmp_path / "plan.txt").write_text("1 A C\n")
    result = cli("solve", "--model=hanoi", f"--text={'A' * 31} -> C", f"--moves={plan}")
    assert "knows up to 30 disks, and the puzzle has 31" in result.out
    assert plan.read_text() == "1 A C\n"
