"""Expressions over +, - and x, worked from left to right with thoughts in plain English."""

import random
import re

from cot_jax.config.schema import TaskConfig
from cot_jax.pencil.trace import Frame, Trace, TraceError
from cot_jax.tasks.arithmetic import columns, sampler
from cot_jax.tasks.arithmetic.expression import (
    MAX_DIGITS,
    Expression,
    operations,
    read_expression,
    spelt,
)
from cot_jax.tasks.options import MixOption, Option, Share
from cot_jax.tasks.task import Task, counts

_WORDS = (
    "0 1 2 3 4 5 6 7 8 9 + - x ( ) Compute The answer term factor bracket Take leaving nothing "
    "We need the next Negate Open a So far That"
)


class Arithmetic(Task[Expression, int]):
    """The size is the number of operations."""

    two_digits = MixOption("The share of numbers that have two digits.")
    digits = Option(1, "The most digits in a number. Long expressions get fewer.", least=1, most=8)
    close = Share("The share of long numbers that start like the one before.")
    other_shapes = Share("The share of expressions with many signs, or spare brackets.")
    patterns = Share("The share of expressions that repeat a number, or have nearly round ones.")

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        # With more, a sampled product could pass the limit on a value's digits.
        self._counts = counts(self, 1, MAX_DIGITS // 2 - 1 if self.two_digits else MAX_DIGITS - 1)

    def sample(self, rng: random.Random, size: int) -> Expression:
        # An option that is not set draws nothing, so that a stored run keeps its problems.
        style = sampler.Style(self.two_digits, close=self.close)
        if self.other_shapes and rng.random() < self.other_shapes:
            style = sampler.other_style(rng, style)
        if self.digits > 1:
            style = sampler.with_digits(rng, style, size, self.digits)
        expression = sampler.sample_expression(rng, size, style)
        if self.patterns and rng.random() < self.patterns:
            return sampler.patterned(rng, expression, style)
        return expression

    def prompt(self, problem: Expression) -> str:
        return spelt("Compute", *problem, ".")

    def solve(self, problem: Expression, trace: Trace) -> int:
        with trace.call() as frame:
            value = _Descent(problem, trace).terms(frame)
            frame.answer(spelt("The answer is", value, "."))
        return value

    def read_answer(self, problem: Expression, tokens: list[str]) -> int | None:
        sentence = rf"The answer is ((?:- )?(?:[0-9] ){{1,{MAX_DIGITS}}})\.$"
        stated = re.search(sentence, " ".join(tokens))
        return int(stated[1].replace(" ", "")) if stated else None

    def parse(self, text: str) -> Expression:
        return read_expression(text)

    def vocabulary(self) -> list[str]:
        return [*_WORDS.split(), *columns.NAMES.values(), *columns.WORDS.split()]

    def size_of(self, problem: Expression) -> int:
        return operations(problem)

    def describe_problem(self, problem: Expression) -> str:
        return " ".join(map(str, problem)).replace("( ", "(").replace(" )", ")")

    def _unlearnt(self, problem: Expression) -> str:
        largest = max(abs(symbol) for symbol in problem if isinstance(symbol, int))
        count, most = operations(problem), max(self._counts)
        known = max(sampler.longest_number(count, self.digits), 2 if self.two_digits else 1)
        if largest >= 10**known:
            digits = {1: "one digit", 2: "up to two digits"}.get(known, f"up to {known} digits")
            digits += f" with {count} operations" if known < self.digits else ""
            return f"this model knows numbers of {digits}, and the expression has {largest}"
        if count > most:
            return f"this model knows up to {most} operations, and the expression has {count}"
        return ""


class _Descent:
    """Recursive descent. Each value is followed by the input that is left, so a model never has
    to find its place or match a bracket: the next step hangs on the first symbols of that rest.
    """

    def __init__(self, expression: Expression, trace: Trace) -> None:
        self._rest, self._trace = list(expression), trace

    def terms(self, frame: Frame) -> int:
        """Adds up the terms as far as the end, or a closing bracket."""
        return self._fold(frame, ("+", "-"), "term")

    def _fold(self, frame: Frame, symbols: tuple[str, ...], noun: str) -> int:
        operand = self._term if noun == "term" else self._factor
        value = operand()
        while self._sees(symbols):
            symbol = str(self._rest.pop(0))
            self._trace.write(spelt("We need", value, columns.NAMES[symbol], "the next", noun, "."))
            value = columns.calculate(value, symbol, operand(), self._trace)
            if abs(value) >= 10**MAX_DIGITS:
                raise TraceError(f"a value is longer than the limit of {MAX_DIGITS} digits")
            if self._sees(symbols):
                frame.tail_call(self._leaving("So far it is", value))
        return value

    def _term(self) -> int:
        if isinstance(self._rest[0], int) and self._rest[1:2] != ["x"]:
            return self._factor()
        with self._trace.call() as frame:
            value = self._fold(frame, ("x",), "factor")
            frame.answer(self._leaving("The term is", value))
        return value

    def _factor(self) -> int:
        first = self._rest.pop(0)
        if isinstance(first, int):
            self._trace.write(self._leaving("Take", first))
            return first
        if first == "-":
            self._trace.write(self._leaving("Negate the next bracket"))
            value = -self._factor()
            self._trace.write(self._leaving("That is", value))
            return value
        with self._trace.call() as frame:
            self._trace.write(self._leaving("Open a bracket"))
            value = self.terms(frame)
            self._rest.pop(0)
            frame.answer(self._leaving("The bracket is", value))
        return value

    def _sees(self, symbols: tuple[str, ...]) -> bool:
        return bool(self._rest) and self._rest[0] in symbols

    def _leaving(self, *said: int | str) -> str:
        return spelt(*said, ", leaving", *(self._rest or ["nothing"]), ".")
