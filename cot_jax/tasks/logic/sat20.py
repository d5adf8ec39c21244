"""Satisfiability of up to 20 variables, in a trace that keeps one copy of the formula."""

import random
from collections.abc import Iterator

from cot_jax.errors import InputError
from cot_jax.pencil.trace import MAX_TOKENS, Trace
from cot_jax.tasks.logic import occurrences
from cot_jax.tasks.logic.formula import Formula
from cot_jax.tasks.logic.sat import OTHER_SHAPES, Sat
from cot_jax.tasks.logic.sat_sampler import sample_sat
from cot_jax.tasks.logic.trail import WORDS, TrailSearch, literals_on_trail
from cot_jax.tasks.options import Share
from cot_jax.tasks.task import Amount

_FEWEST, _MOST = 4, 5  # Clauses for each variable. SATLIB's uf20 has 4.55.


class Sat20(Sat):
    """The size is the number of variables. `True` counts only with an assignment that holds."""

    other_shapes = Share(OTHER_SHAPES)
    _needs_assignment = True

    def sample(self, rng: random.Random, size: int) -> Formula:
        count = rng.randint(_FEWEST * size, _MOST * size)
        return Formula(sample_sat(rng, size, self.other_shapes, count).renumbered().clauses)

    def prompt(self, problem: Formula) -> str:
        return " ".join(occurrences.spell(problem))

    def solve(self, problem: Formula, trace: Trace) -> bool:
        return TrailSearch(problem, trace).decide()

    def parse(self, text: str) -> Formula:
        if occurrences.is_prompt(text):
            return occurrences.read_prompt(text)
        formula = super().parse(text)
        if occurrences.size_of_entries(formula) > MAX_TOKENS:
            raise InputError(f"its prompt is longer than the limit of {MAX_TOKENS:,} tokens")
        return formula

    def vocabulary(self) -> list[str]:
        size = max(self._counts)
        tokens = [*WORDS.split(), "0", "next1"]
        for k in range(1, size + 1):
            tokens += [f"t{k}", f"next{k + 1}"]
            tokens += [f"{kind}{literal}" for literal in (k, -k) for kind in ("", "=", "if")]
        # One label closes each list, and one is for an empty clause.
        return [*tokens, *(f"#{k}" for k in range(1, (3 * _MOST + 2) * size + 3))]

    def canonical(self, problem: Formula) -> str:
        return self.prompt(problem)

    def name_tokens(self, problem: Formula) -> dict[str, str]:
        return {
            f"{kind}{sign}{token}": f"{shown}{'¬' if sign else ''}{name}"
            for token, name in super().name_tokens(problem).items()
            for kind, shown in (("", ""), ("=", "="), ("if", "if:"))
            for sign in ("", "-")
        }

    def _true_literals(self, context: list[str]) -> list[int]:
        return literals_on_trail(context)

    def _amounts(self, given: Formula, adapted: Formula) -> Iterator[Amount]:
        yield from super()._amounts(given, adapted)
        count = sum(len(rests) + 1 for _, rests in occurrences.listings(adapted).values())
        what = "{} entries (one for each literal of a clause, and two for each variable)"
        yield Amount("#{}", count, what, f"the formula has {count}")

    def _unlearnt(self, problem: Formula) -> str:
        return ""
