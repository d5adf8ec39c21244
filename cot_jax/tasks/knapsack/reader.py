"""Reads a knapsack problem from a user's JSON, a published table of numbers, or a prompt."""

import re
from typing import NamedTuple

from cot_jax.errors import InputError, excerpt
from cot_jax.tasks.document import Document
from cot_jax.tasks.knapsack.problem import Item, Problem, densest_first
from cot_jax.tasks.number_lists import number_words

MAX_ITEMS = 1000
MAX_NUMBER = 10**30

_PROMPT = re.compile(r"capacity (\d+)((?: #\d+ w\d+ v\d+)*+)")
_WHOLE = re.compile(r"\+?([0-9]{1,99})(?:\.0*)?")


class _Row(NamedTuple):
    line: int
    words: list[str]

    def pair(self, wanted: str) -> list[int]:
        if len(self.words) != 2:
            found = excerpt(" ".join(self.words), 40)
            raise InputError(f"expected {wanted}, found {found!r}", self.line)
        return list(map(self._number, self.words))

    def _number(self, word: str) -> int:
        if (whole := _WHOLE.fullmatch(word)) and int(whole[1]) <= MAX_NUMBER:
            return int(whole[1])
        wanted = f"a whole number from 0 to {MAX_NUMBER:.4g}"
        raise InputError(f"expected {wanted}, found {excerpt(word, 40)!r}", self.line)


def read_problem(text: str) -> Problem:
    """The problem in a text, whose start decides its format."""
    if re.match(r"\s*[-+]?[0-9]", text):
        return _from_table(text)
    is_prompt = text.lstrip().startswith("capacity")
    document = _from_prompt(text.split()) if is_prompt else Document.parse(text)
    root = document.top("the problem")
    items = [
        Item(item.whole("weight", 0, MAX_NUMBER), item.whole("value", 0, MAX_NUMBER))
        for item in root.entries("items", "item", MAX_ITEMS)
    ]
    return Problem(root.whole("capacity", 0, MAX_NUMBER), densest_first(items))


def _from_prompt(tokens: list[str]) -> Document:
    match = _PROMPT.fullmatch(" ".join(tokens))
    if not match:
        raise InputError("a prompt looks like: capacity 9 #2 w4 v7 #1 w6 v8")
    pairs = re.findall(r"w(\d+) v(\d+)", match[2])
    items = [{"weight": weight, "value": value} for weight, value in pairs]
    return Document({"capacity": match[1], "items": items})


def _from_table(text: str) -> Problem:
    head, *rows = _rows(text)
    if len(head.words) == 1 and rows and len(rows[0].words) == 1:
        head = _Row(head.line, head.words + rows.pop(0).words)
    count, capacity = head.pair("the count of items and the capacity")
    if count > MAX_ITEMS:
        raise InputError(f"the problem has {count:,} items; the limit is {MAX_ITEMS:,}", head.line)
    pairs = [row.pair("an item's value and weight") for row in rows[:count]]
    if len(pairs) < count:
        raise InputError(f"the count of items is {count}, and {len(pairs)} follow", head.line)
    for place, (line, words) in enumerate(rows[count:]):
        is_choice = len(words) == count and set(words) <= {"0", "1"}
        if place > 1 or not (is_choice or (len(words) == 1 and _WHOLE.fullmatch(words[0]))):
            raise InputError(
                f"the count of items is {count}, and only a solution may follow them: "
                "a 0 or 1 for each, or the best value",
                line,
            )
    return Problem(capacity, densest_first(Item(weight, value) for value, weight in pairs))


def _rows(text: str) -> list[_Row]:
    lines = enumerate(re.split(r"\r\n?|\n", text), 1)
    rows = [_Row(number, words) for number, line in lines if (words := number_words(line))]
    if len(rows) > 1:
        return rows
    [(line, words)] = rows  # All on one line, as it is typed after a flag.
    if len(words) % 2:
        raise InputError("expected a count and a capacity, then each item's value and weight", line)
    return [_Row(line, words[k : k + 2]) for k in range(0, len(words), 2)]
