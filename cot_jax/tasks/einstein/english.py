"""Reads the English of the ZebraLogic benchmark. It translates, and deduces nothing."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cot_jax.errors import InputError
from cot_jax.tasks.document import shown
from cot_jax.tasks.einstein.phrases import AmbiguousError, Phrases
from cot_jax.tasks.einstein.puzzle import PLACING, Clue, Puzzle

MAX_SENTENCE = 500  # Characters in a clue.
MAX_LINES = 10_000

_COUNTS = ["one", "two", "three", "four", "five", "six"]
_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth"]
_OPENING = re.compile(
    r"there are (\w{1,5}) houses"
    r"(?:, numbered 1 to \1 from left to right(?:, as seen from across the street)?)?\.?"
    r"(?: each house is occupied by a different person\.)?"
    r"(?: each house has a unique attribute for each of the following characteristics:)?",
    re.IGNORECASE,
)
_START = re.compile(
    r"(?P<list>[-*•–] ?(?=\w))"
    r"|(?:#|clue )?(?P<clue>[0-9]{1,4})[.):](?: |(?=[^\W\d]))"
    r"|#(?!\d)|\**clues:?[*:]*$",
    re.IGNORECASE,
)
_COMMA = re.compile(r",(?: and (?=[^,]*+$))?")  # The last one may bring an "and".
# What stands before, between and after a sentence's two parts.
_SENTENCES = {
    "found_at": ("", " is in the ", " house"),
    "not_at": ("", " is not in the ", " house"),
    "direct_left": ("", " is directly left of ", ""),
    "left_of": ("", " is somewhere to the left of ", ""),
    "right_of": ("", " is somewhere to the right of ", ""),
    "side_by_side": ("", " and ", " are next to each other"),
    "one_between": ("there is one house between ", " and ", ""),
    "two_between": ("there are two houses between ", " and ", ""),
    "same_house": ("", " is ", ""),
}


class Passage(NamedTuple):
    """A list of values or a numbered clue, which may go on over several lines."""

    line: int
    number: str  # Of a clue.
    text: str
    last_piece: str = ""  # Its last line, if it has several.


class English(NamedTuple):
    """A puzzle's parts, as they are written."""

    houses: int
    lists: list[Passage]
    clues: list[Passage]


def is_english(text: str) -> bool:
    """Whether a text is meant as English, and not as JSON or a prompt."""
    is_json = text.lstrip().startswith(("{", "[", '"'))
    return not is_json and bool(re.search(r"(?i)there\s+are\s+\w+\s+houses", text))


def split_english(text: str) -> English:
    """The opening's count of houses, the lists and the clues. Headings are passed over."""
    lines = re.split(r"\r\n?|\n", text)
    if len(lines) > MAX_LINES:
        raise InputError(f"it has more than the limit of {MAX_LINES:,} lines")
    parts: list[tuple[str, int, str, list[str]]] = []
    for number, line in enumerate((" ".join(line.split()) for line in lines), 1):
        start = _START.match(line)
        if start and start.lastgroup:
            parts.append((start.lastgroup, number, start["clue"], [line[start.end() :]]))
        elif line and not start:
            if not parts:
                parts.append(("opening", number, "", []))
            parts[-1][-1].append(line)
    found: dict[str, list[Passage]] = {"opening": [], "list": [], "clue": []}
    for kind, number, label, pieces in parts:
        last_piece = pieces[-1] if len(pieces) > 1 else ""
        found[kind].append(Passage(number, label, " ".join(pieces), last_piece))
    return English(_houses(found["opening"]), found["list"], found["clue"])


def _houses(opening: list[Passage]) -> int:
    line, _, text, _ = opening[0] if opening else Passage(1, "", "")
    match = _OPENING.match(text)
    if match and (rest := text[match.end() :].strip()):
        raise InputError(f"the opening is not understood from {shown(rest)} on", line)
    count = match[1].lower() if match else ""
    if not (count in _COUNTS or (count.isascii() and count.isdigit())):
        raise InputError('a puzzle in English opens as in "There are 3 houses."', line)
    return _COUNTS.index(count) + 1 if count in _COUNTS else int(count)


def read_list(passage: Passage, houses: int) -> tuple[str, list[str]]:
    """A category, as its line describes it, and its values."""
    category, colon, listed = passage.text.partition(":")
    if not colon:
        raise InputError("a list looks like: - Each has a pet: `cat`, `emu`", passage.line)
    listed = listed.strip().removesuffix(".")
    is_quoted = re.fullmatch(r"(?:`[^`]*+`(?:,? and |, ?| |$))++", listed)
    values = listed.split("`")[1::2] if is_quoted else _COMMA.split(listed)
    if not is_quoted and "`" in listed:
        raise InputError("put every value of the list between two `, or none", passage.line)
    if len(values) != houses:
        cause = f"there are {houses} houses, and this list's values number {len(values)}"
        raise InputError(cause, passage.line)
    if not is_quoted and 0 < len(passage.last_piece) < len(values[-1].strip()):
        cause = "is no numbered clue; if it ends the list's last value, join the two lines"
        raise InputError(f"after this list, {shown(passage.last_piece)} {cause}", passage.line)
    return category.strip(), [value.strip() for value in values]


def read_clues(passages: list[Passage], puzzle: Puzzle) -> Iterator[Clue]:
    """Each sentence's one meaning. One that has none, or several, is refused by its number."""
    phrases = Phrases(puzzle)
    for line, number, text, _ in passages:
        try:
            yield _meaning(text.removesuffix(".").strip(), phrases, puzzle.houses)
        except InputError as error:
            raise InputError(f"clue {number} is not understood: {error}", line) from None


def _meaning(sentence: str, phrases: Phrases, houses: int) -> Clue:
    if len(sentence) > MAX_SENTENCE:
        raise InputError(f"it is longer than the limit of {MAX_SENTENCE} characters")
    meanings: dict[Clue, Clue] = {}
    failures = []
    for relation, first, second in _cuts(sentence):
        try:
            a = phrases.value_of(first)
            b = _house(second, houses) if relation in PLACING else phrases.value_of(second)
        except InputError as error:
            failures.append(error)
        else:
            meanings.setdefault(Clue(relation, a, b).canonical(), Clue(relation, a, b))
    if not meanings:
        failures.append(InputError("it follows none of ZebraLogic's sentence patterns"))
        raise max(failures, key=lambda failure: isinstance(failure, AmbiguousError))
    if len(meanings) > 1:
        raise InputError("it can be read in two ways")
    [clue] = meanings.values()
    if clue.a == clue.b and clue.relation not in PLACING:
        raise InputError("both its sides name the same value")
    return clue


def _cuts(sentence: str) -> Iterator[tuple[str, str, str]]:
    """Each way to read a sentence as a relation between two parts. The parts may hold "is" too."""
    for relation, (before, between, after) in _SENTENCES.items():
        if whole := re.fullmatch(f"{before}(.*){after}", sentence, re.IGNORECASE):
            for cut in re.finditer(between, inside := whole[1], re.IGNORECASE):
                yield relation, inside[: cut.start()], inside[cut.end() :]


def _house(ordinal: str, houses: int) -> int:
    if ordinal.lower() not in _ORDINALS[:houses]:
        known = f"{_ORDINALS[0]} to {_ORDINALS[houses - 1]}"
        raise InputError(f"{shown(ordinal)} is none of the houses, which are {known}")
    return _ORDINALS.index(ordinal.lower())
