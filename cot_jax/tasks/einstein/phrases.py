"""Finds the listed value that a phrase such as "the person who loves jazz music" stands for.

The phrase must spell the value, up to case, hyphens and endings. Each of its other words must be
harmless, or be in the line that lists the value. So "hates", "not" or "next" is never skipped.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cot_jax.errors import InputError
from cot_jax.tasks.document import shown
from cot_jax.tasks.einstein.puzzle import Puzzle


def _words(text: str) -> list[str]:
    plain = re.sub(r"['’]s\b|(?<=s)['’]|[`*\"“”]", "", unicodedata.normalize("NFKC", text))
    return re.findall(r"\w+|[^\w\s\-‐–]", plain.casefold())


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|s|e)$", "", word)


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(_stem, _words(text)))


_GRAMMAR = _stems("the a an person one who whose is has with of in on as to only many unique")
_NAMING = _stems("name called")
_OWN_NAME = _stems("person name")
_HAVING = _stems(  # Ways to have a value. Nobody has a name in these ways.
    "attends collects drinks drives eats enjoys goes going grows keeps likes listens lives loves "
    "owns partial plays prefers reads resides rides smokes speaks studies uses wears works "
    "collector drinker driver eater enthusiast fan hobbyist keeper lover owner player reader "
    "smoker favorite favourite pet aquarium house home villa style degree diploma "
    "arrangement boquet bouquet vase breaks retreats tours trips"
)
# A line's own words may describe its values, but these would change what a clue says.
_NEVER = _stems("not no never nor or and left right next between neighbor neighbour different")

# What no rule gives: other spellings of a value, and which of two lists an animal is from.
_MONTHS = ("january", "february", "march", "august", "october", "november", "december")
_SPELLINGS = {"british": "brit", "swedish": "swede", "danish": "dane", "september": "sept"}
_SPELLINGS |= {month: month[:3] for month in _MONTHS}
_LISTED_UNDER = {
    "the bird keeper": "animals",
    "the cat lover": "animals",
    "the dog owner": "animals",
    "the fish enthusiast": "animals",
    "the rabbit owner": "animals",
    "the person who keeps a pet bird": "pet",
    "the person who has a cat": "pet",
    "the person who owns a dog": "pet",
    "the person with an aquarium of fish": "pet",
    "the person who owns a rabbit": "pet",
}


class AmbiguousError(InputError):
    """A phrase that fits several values."""


class _Match(NamedTuple):
    value: int
    strangers: list[str]  # The words that nothing accounts for.
    evidence: frozenset[str]  # What speaks for this value, where several fit.


class Phrases:
    """Reads phrases by the values of one puzzle."""

    def __init__(self, puzzle: Puzzle) -> None:
        self._puzzle = puzzle
        self._lines = [_stems(category) - _NEVER for category in puzzle.categories]
        self._spelt = ["".join(_words(str(name))) for name in puzzle.values]
        self._by_stem: dict[str, list[int]] = defaultdict(list)
        for value, spelling in enumerate(self._spelt):
            self._by_stem[_stem(spelling)].append(value)
        self._starts = {stem[:k] for stem in self._by_stem for k in range(len(stem) + 1)}

    def value_of(self, phrase: str) -> int:
        """The one value that a phrase can mean."""
        matches, said = list(self._matches(_words(phrase))), shown(phrase)
        if not matches:
            raise InputError(f"{said} names none of the listed values")
        if not (fits := [match for match in matches if not match.strangers]):
            nearest = min(matches, key=lambda match: len(match.strangers))
            raise InputError(f"in {said}, the word {shown(nearest.strangers[0])} is not known")
        values = {x.value for x in fits if not any(x.evidence < y.evidence for y in fits)}
        if len(values) > 1:
            names = " or ".join(self._in_full(value) for value in sorted(values))
            raise AmbiguousError(f"{said} could mean {names}")
        return values.pop()

    def _matches(self, words: list[str]) -> Iterator[_Match]:
        stems = list(map(_stem, words))
        hint = _stems(_LISTED_UNDER.get(" ".join(words), ""))
        for span, value, is_exact in self._mentions(words):
            line = self._lines[value // self._puzzle.houses]
            known = _GRAMMAR | line | _NAMING | (frozenset() if line & _NAMING else _HAVING)
            others = [k for k in range(len(words)) if k not in span]
            cues = hint or {stems[k] for k in others} - _GRAMMAR
            evidence = {f"word {k}" for k in span} | (cues & line)
            if is_exact:
                evidence.add("exact")
            if not others and line >= _OWN_NAME:  # A bare name is the person's own.
                evidence.add("own name")
            strangers = [words[k] for k in others if stems[k] not in known]
            yield _Match(value, strangers, frozenset(evidence))

    def _mentions(self, words: list[str]) -> Iterator[tuple[range, int, bool]]:
        """Each run of words that spells a value, with the value and whether no ending differs."""
        for start in range(len(words)):
            run = ""
            for stop in range(start + 1, len(words) + 1):
                if run not in self._starts:
                    break
                run += words[stop - 1]
                for spelling in {run, _SPELLINGS.get(run, run)}:
                    for value in self._by_stem.get(_stem(spelling), ()):
                        yield range(start, stop), value, self._spelt[value] == run

    def _in_full(self, value: int) -> str:
        category = self._puzzle.categories[value // self._puzzle.houses]
        return f"{shown(self._puzzle.values[value])} of {shown(category)}"
