"""Finds the listed value that a phrase such as "the person who loves jazz music" stands for.

The phrase must spell the value, up to case, hyphens and endings. Each of its other words must be
harmless, or be in the line that lists the value. So "hates", "not" or "next" is never skipped.
"""

import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from cot_jax.errors import InputError
from cot_jax.tasks.document import shown
from cot_jax.tasks.einstein.puzzle import Puzzle


def _words(text: str) -> list[str]:
    plain = re.sub(r"['’]s\b|(?<=s)'|’\B|[`*\"“”‘]", "", unicodedata.normalize("NFKC", text))
    return re.findall(r"\w+|[^\w\s\-‐–]", plain.casefold())


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|s|e)$", "", word)


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(_stem, _words(text)))


_GRAMMAR = _stems("the a an person one who whose is has with of in on as to only many unique")
_NAMING = _stems("name called")
_OWN_NAME = _stems("each name")
_HAVING = _stems(  # Ways to have a value. Nobody has a name in these ways.
    "attends collects drinks drives eats enjoys goes going grows keeps likes listens lives loves "
    "owns partial plays prefers reads resides rides smokes speaks studies uses wears works "
    "collector drinker driver eater enthusiast fan hobbyist keeper lover owner player reader "
    "smoker favorite favourite style"
)
_DWELLINGS = _stems("house home villa")
_KINDS = (  # A line with one word of a kind may be spoken of by the others.
    _DWELLINGS,
    _stems("pet animal aquarium"),
    _stems("education degree diploma"),
    _stems("flower arrangement boquet bouquet vase"),
    _stems("vacation holiday breaks retreats tours trips"),
)
_PLACE = re.compile(r"[1-6](?:st|nd|rd|th)?|first|second|third|fourth|fifth|sixth|middle|last")
# A line's own words describe its values, up to the first of these, which change what a clue says.
_NEVER = _stems("not no never nor or and left right next between neighbor neighbour different")

# What no rule gives: other spellings of a value, and which of two lists an animal is from.
_MONTHS = "january february march april june july august september october november december"
_SPELLINGS = {month: [month[:3]] for month in _MONTHS.split()} | {"september": ["sep", "sept"]}
_SPELLINGS |= {"british": ["brit"], "swedish": ["swede"], "danish": ["dane"]}
_ANIMALS = _stems("The people keep unique animals")
_PETS = _stems("Each person has a unique type of pet")
_LISTED_UNDER = {
    "the bird keeper": _ANIMALS,
    "the cat lover": _ANIMALS,
    "the dog owner": _ANIMALS,
    "the fish enthusiast": _ANIMALS,
    "the rabbit owner": _ANIMALS,
    "the person who keeps a pet bird": _PETS,
    "the person who has a cat": _PETS,
    "the person who owns a dog": _PETS,
    "the person with an aquarium of fish": _PETS,
    "the person who owns a rabbit": _PETS,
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
        stems = (map(_stem, _words(category)) for category in puzzle.categories)
        self._lines = [frozenset(itertools.takewhile(lambda s: s not in _NEVER, x)) for x in stems]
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
        is_zebralogic = _ANIMALS in self._lines and _PETS in self._lines
        listed_under = _LISTED_UNDER.get(" ".join(words)) if is_zebralogic else None
        for span, value in self._mentions(words):
            line, known = self._lines[value // self._puzzle.houses], self._harmless(value)
            others = words[: span.start] + words[span.stop :]
            cues = (listed_under or frozenset(map(_stem, others))) - _GRAMMAR
            evidence = {f"word {k}" for k in span} | (cues & line)
            if not others and line - _GRAMMAR <= _OWN_NAME and line & _NAMING:
                evidence.add("a bare name is the person's own")
            strangers = [word for word in others if not self._is_harmless(word, known)]
            # "Whose name is Ada" is a phrase, but "Ada is the child" is a sentence.
            strangers += ["is"] * ("is" in words[span.stop :])
            yield _Match(value, strangers, frozenset(evidence))

    def _harmless(self, value: int) -> frozenset[str]:
        """The stems that may stand beside a value."""
        line, spelt = self._lines[value // self._puzzle.houses], self._spelt[value]
        known = _GRAMMAR.union(line, _NAMING, *(kind for kind in _KINDS if kind & line))
        if not line & _NAMING and spelt not in _GRAMMAR:
            known |= _HAVING
        return known - _DWELLINGS if _PLACE.fullmatch(spelt) else known

    def _is_harmless(self, word: str, known: frozenset[str]) -> bool:
        """A word such as "driver" is not, where it is a value too."""
        return _stem(word) in known and not (_stem(word) in _HAVING and word in self._spelt)

    def _mentions(self, words: list[str]) -> Iterator[tuple[range, int]]:
        """Each run of words that spells a value, with the value."""
        for start in range(len(words)):
            run = ""
            for stop in range(start + 1, len(words) + 1):
                if run not in self._starts:
                    break
                run += words[stop - 1]
                for spelling in (run, *_SPELLINGS.get(run, ())):
                    yield from ((range(start, stop), value) for value in self._spelt_by(spelling))

    def _spelt_by(self, spelling: str) -> Iterator[int]:
        """The values that differ in an ending at most. In one list, an exact one hides the rest."""
        stem, houses = _stem(spelling), self._puzzle.houses
        values = self._by_stem.get(stem, [])
        exact = {value // houses for value in values if self._spelt[value] == spelling}
        for value in values:
            both = {spelling, self._spelt[value]}
            # "Horses" and "horse" share a stem, but "Jane" is not "Jan".
            if len(both) == 1 or (value // houses not in exact and both != {stem, stem + "e"}):
                yield value

    def _in_full(self, value: int) -> str:
        category = self._puzzle.categories[value // self._puzzle.houses]
        return f"{shown(self._puzzle.values[value])} of {shown(category)}"
