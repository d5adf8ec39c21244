"""What a task provides."""

import abc
import functools
import random
from collections.abc import Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from cot_jax.config.schema import TaskConfig
from cot_jax.config.sizes import Size, parse_sizes
from cot_jax.errors import InputError, UserError, excerpt
from cot_jax.pencil.rule import remainder
from cot_jax.pencil.text import Text, joined
from cot_jax.pencil.trace import Trace, TraceError, check_markers, words
from cot_jax.pencil.vocabulary import Vocabulary

Problem = TypeVar("Problem")
Answer = TypeVar("Answer")


class Task(abc.ABC, Generic[Problem, Answer]):
    """A family of problems, with an algorithm whose steps a model learns to write.

    A task needs `sample`, `solve` and `read_answer`. The other methods have defaults.
    """

    def __init__(self, config: TaskConfig) -> None:
        self.config = config

    @abc.abstractmethod
    def sample(self, rng: random.Random, size: Any) -> Problem:
        """A random problem of one of `sizes`. All randomness must come from `rng`."""

    @abc.abstractmethod
    def solve(self, problem: Problem, trace: Trace) -> Answer:
        """The answer, with the steps to it written into `trace`."""

    @abc.abstractmethod
    def read_answer(self, problem: Problem, tokens: list[str]) -> Answer | None:
        """The answer stated by what is left of a trace. None or a ValueError if there is none."""

    def prompt(self, problem: Problem) -> str:
        """The problem as a model sees it: tokens with white space between them."""
        return str(problem)

    def parse(self, text: str) -> Problem:
        """The problem in a user's text, or in a prompt. A ValueError says why there is none."""
        raise InputError(f"the task {self.config.name} has no `parse` method to read a problem")

    def vocabulary(self) -> Iterable[str]:
        """Every token in prompts and traces. The default is those of 2,000 sampled problems."""
        rng, tokens = random.Random(0), set[str]()
        for index in range(2000):
            example = work(self, self.sample(rng, self.sizes[index % len(self.sizes)]))
            tokens.update(example.prompt, example.trace)
        return sorted(tokens)

    def canonical(self, problem: Problem) -> str:
        """A text that problems share if they are the same but for their order or spelling."""
        return self.prompt(problem)

    def size_of(self, problem: Problem) -> Size | None:
        """The size under which to report a problem that was not sampled."""
        return None

    def adapt(self, problem: Problem) -> Problem:
        """A problem with the same answer, put as a model trained on this task knows it."""
        return problem

    def is_correct(self, problem: Problem, answer: Answer, reference: Answer) -> bool:
        """Whether a model's answer is as good as `solve`'s."""
        return answer == reference

    def describe(self, problem: Problem, answer: Answer) -> str:
        """An answer as a person would like to read it."""
        return str(answer)

    @functools.cached_property
    def sizes(self) -> tuple[Size, ...]:
        """The sizes in --task.size."""
        return parse_sizes(self.config.size)


def counts(task: Task, least: int, most: int) -> list[int]:
    """The task's sizes, which must be whole numbers within the bounds."""
    sizes = [size for size in task.sizes if isinstance(size, int) and least <= size <= most]
    if len(sizes) < len(task.sizes):
        raise UserError(
            f"--task.size={task.config.size}: {task.config.name} has sizes {least} to {most}"
        )
    return sizes


class Example(NamedTuple):
    """A problem with its reference solution."""

    problem: Any
    size: Size | None
    prompt: list[str]
    trace: list[str]
    answer: Any

    def written(self, mode: str) -> list[str]:
        """What a model of this mode should write."""
        return remainder(self.trace) if mode == "direct" else self.trace

    def as_seen(self, vocabulary: Vocabulary) -> "Example":
        """The example in a model's own tokens."""
        prompt, trace = vocabulary.as_seen(self.prompt, self.trace)
        return self._replace(prompt=prompt, trace=trace)

    def blame(self, error: Exception) -> str:
        """An error's message, with this problem named."""
        return f"{error}, in the problem {excerpt(joined(self.prompt))!r}"


def prompt_of(task: Task, problem: Any) -> list[str]:
    """A prompt's words, or its text whole."""
    prompt = task.prompt(problem)
    return [prompt] if isinstance(prompt, Text) else words([prompt])


def work(task: Task, problem: Any, size: Size | None = None) -> Example:
    """Solves a problem and checks its trace."""
    trace = Trace()
    size = task.size_of(problem) if size is None else size
    example = Example(problem, size, prompt_of(task, problem), trace.tokens, None)
    try:
        answer = task.solve(problem, trace)
        check_markers((), trace.tokens)  # What a prompt may spell is up to the vocabulary.
    except TraceError as error:
        raise TraceError(example.blame(error)) from None
    return example._replace(answer=answer)
