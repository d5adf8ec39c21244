"""Problems as collections publish them: compressed, commented, or as tables of numbers."""

import bz2
import gzip
import json
import lzma

import pytest

import cot_jax
from cot_jax.tasks.logic.readers import read_formula

PACKERS = {"gz": gzip, "bz2": bz2, "XZ": lzma}


@pytest.mark.parametrize(
    "text",
    [
        "1 2 0c done",
        "1 2 0 cdone (really) | 3 0",
        "p cnf 2 1 c two variables\n1 2 0C done",
        "1 c first\n2 0\tc",
    ],
)
def test_a_comment_may_end_a_line(text):
    assert read_formula(text).clauses == ((1, 2),)


def test_a_comment_may_end_a_quantifier_and_never_a_literal():
    assert read_formula("a 1 0c all\n1 0").prefix == (("∀", 1),)
    with pytest.raises(cot_jax.UserError, match="'20c'"):
        read_formula("1 20c done")


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_reads_as_the_plain_one(cli, tmp_path, suffix):
    def traced(name, data):
        (tmp_path / name).write_bytes(data)
        return cli("trace", "--task=sat", "--json", tmp_path / name)

    text, pack = b"p cnf 2 2\n1 2 0\n-1 0\n", PACKERS[suffix].compress
    plain = traced("a.cnf", text).json()
    assert traced(f"a.cnf.{suffix}", pack(text)).json() == plain
    line = json.dumps({"problem": text.decode()}).encode()
    assert traced(f"a.jsonl.{suffix}", pack(line)).json() == plain
    marked = json.dumps({"problem": "\ufeff" + text.decode()}).encode()
    assert traced("marked.jsonl", marked).json() == plain
    assert "unpacked: larger than the limit" in traced(f"b.{suffix}", pack(b" " * 5_000_000)).err
    flipped = pack(text)[:12] + bytes(byte ^ 255 for byte in pack(text)[12:])
    for damaged in (pack(text)[:-9], flipped, text):
        assert traced(f"c.{suffix}", damaged).err.startswith("error: cannot read ")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (json.dumps({"problem": "1 0\n" * 1_100_000}), "its problem is larger than the limit"),
        (json.dumps({"text": "( 1 ) ∧ " * 600_000}), "the prompt is larger than the limit"),
        ("[" + "{}," * 2_000_000, "expected a JSON object"),
    ],
    ids=["problem", "prompt", "array"],
)
def test_a_huge_line_is_refused_unread(cli, tmp_path, line, cause):
    (tmp_path / "a.jsonl").write_text(line)
    assert f"line 1: {cause}" in cli("trace", "--task=sat", tmp_path / "a.jsonl").err


@pytest.mark.parametrize(
    "text",
    [
        "2 5\n4 3\n3 2",
        "2 5\r\n4 3\r\n3 2\r\n1 1 \r\n",
        "\n2\n5\n\n4\t3\n3\t2\n7\n",
        "2,5\n4, 3\n3.0;2",
        "2 5 4 3 3 2",
    ],
)
def test_a_knapsack_table(text):
    solution = cot_jax.trace("knapsack", text)
    assert (solution.answer, " ".join(solution.prompt)) == (7, "capacity 5 #2 w2 v3 #1 w3 v4")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("3 5\n4 3\n3 2", "line 1: the count of items is 3, and 2 follow"),
        ("2 5\n4 3\n3 2\n6 1", "line 4: the count of items is 2, and only a solution"),
        ("2 5\n1 4 3\n2 3 2", "line 2: expected an item's value and weight, found '1 4 3'"),
        ("2 5\n4.5 3\n3 2", "line 2: expected a whole number .* '4.5'"),
        ("2 5\n1,500 3\n3 2", "line 2: expected a whole number .* '1,500'"),
        ("2 5\n4 -3\n3 2", "line 2: expected a whole number .* '-3'"),
        ("2000 5\n4 3", "line 1: the problem has 2,000 items; the limit is 1,000"),
        ("7", "line 1: expected a count and a capacity"),
        ('{"capacity": 1e23, "items": []}', r"1e\+23 .* may have been rounded; write out all"),
        ('{"capacity": 1e30, "items": []}', r"1e\+30 .* may have been rounded; write out all"),
        (" \n", "there is no problem in it"),
    ],
)
def test_a_broken_knapsack_names_its_line(text, cause):
    with pytest.raises(cot_jax.UserError, match=cause):
        cot_jax.trace("knapsack", text)
