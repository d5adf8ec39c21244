"""Connect Four's rules, its exact values, and the teacher's tree search."""

import json
import random
import re
import statistics

import pytest

import cot_jax
from cot_jax.config.schema import TaskConfig
from cot_jax.errors import InputError
from cot_jax.pencil.rule import longest_context
from cot_jax.pencil.vocabulary import SPECIAL
from cot_jax.tasks.connect4.board import LINES, best_moves, read_board, value
from cot_jax.tasks.connect4.task import Connect4
from cot_jax.tasks.example import Example

TASK = Connect4(TaskConfig(name="connect4", size="1-13", options="decisive=1"))
GAME = "2252576253462244111563365343671351441"
HARD = "1771566235267323226611533744443277511"


def drawn(sizes, count):
    rng = random.Random(0)
    return [TASK.sample(rng, size) for size in sizes for _ in range(count)]


def plain_values(board):
    """Each column's, with no pruning, and by the list of lines."""
    return {
        column: 1
        if any(line & board.after(column).theirs == line for line in LINES)
        else -max(plain_values(board.after(column)).values(), default=0)
        for column in board.columns()
    }


def test_exact_values_are_those_of_a_plain_search():
    assert len(LINES) == 69
    for board, _ in drawn(range(1, 8), 4):
        values = plain_values(board)
        assert value(board) == max(values.values())
        assert best_moves(board) == [c for c in values if values[c] == value(board)]


def test_exact_values_are_those_of_the_public_set(reference):
    for line in (reference / "benchmarks" / "connect4_endgames.jsonl").read_text().splitlines():
        record = json.loads(line)
        assert value(read_board(record["problem"])) == max(-1, min(record["score"], 1))


def test_every_simulation_ends_as_the_rules_say():
    tokens = {*TASK.vocabulary(), *SPECIAL}
    for position in drawn([1, 5, 9, 13], 3):
        example = Example.of(TASK, position._replace(simulations=20)).solved()
        assert {*example.prompt, *example.trace} <= tokens
        assert example.answer_in(example.trace) == example.answer
        assert len(example.trace) <= TASK.most_tokens(example.problem)
        games = re.findall(r"\] sim\d+ open(.*?) (xwins|owins|draw)", " ".join(example.trace))
        assert len(games) == 20
        for game, result in games:
            board, wins = position.board, []
            for letter in re.findall(r" ([a-g])\d", game):
                column = "abcdefg".index(letter) + 1
                wins.append(board.wins(column))
                board = board.after(column)
            assert not any(wins[:-1])
            assert result == ("ox"[len(wins) % 2] + "wins" if wins[-1] else "draw")
            assert wins[-1] or not board.columns()


def test_more_simulations_choose_better_in_a_context_that_grows_slowly():
    positions = drawn(range(6, 12), 8)
    few, many = (
        [Example.of(TASK, x._replace(simulations=count)).solved() for x in positions]
        for count in (1, 48)
    )
    assert statistics.mean(x.verdict(x.answer) for x in few) < 0.65
    assert statistics.mean(x.verdict(x.answer) for x in many) > 0.85
    assert all(longest_context(x.prompt, x.trace) < len(x.trace) / 4 for x in many)


def test_a_position_is_read_as_it_is_typed():
    assert read_board(", ".join(GAME) + "\r\n") == read_board(GAME)
    assert read_board(GAME).empty() == 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1283", "found '8'"),
        (f"{GAME} 4", "the last 4 may be a score"),
        (f"{GAME} -2\n", "the last -2 may be a score"),
        ("1111111", "move 7 is in column 1, which is full"),
        ("1212121", "move 7 makes four in a row"),
        ("44", "1 to 16 empty cells, and this position has 40"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        read_board(text)


def test_a_prompt_is_refused_as_it_does_not_tell_the_board():
    prompt = cot_jax.trace("connect4", "1771566235267323226611533744443277511").prompt
    with pytest.raises(cot_jax.UserError, match="give the columns played"):
        cot_jax.trace("connect4", " ".join(prompt))


def test_a_wrong_move_of_the_teacher_is_called_its_own(cli, tmp_path):
    words = "--task=connect4", f"--text={HARD}", "--task.options=simulations=3"
    assert "The checker refuses" in cli("trace", *words, f"--html={tmp_path / 'page.html'}").out
    assert "The reference algorithm answered wrongly" in (tmp_path / "page.html").read_text("utf-8")


def test_solve_takes_the_number_of_simulations(cli):
    words = "solve", "--model=connect4", f"--text={GAME}", "--json"
    few, more = (cli(*words, f"--task.options=simulations={count}").out for count in (2, 8))
    assert 2 * json.loads(few)["tokens"] < json.loads(more)["tokens"]
