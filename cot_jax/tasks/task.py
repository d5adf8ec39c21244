"""What a task provides."""

import abc
import functools
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from cot_jax.config.schema import TaskConfig
from cot_jax.config.sizes import Size, parse_sizes
from cot_jax.errors import InputError, UserError
from cot_jax.pencil.text import Text, blame
from cot_jax.pencil.trace import Trace, TraceError, words

Problem = TypeVar("Problem")
Answer = TypeVar("Answer")


class Amount(NamedTuple):
    """Something that a problem has so much of, and that a model needs a token for."""

    token: str  # With `{}` for the value.
    value: int
    limit: str  # What a model knows, with `{}` for words such as "up to 25".
    found: str  # What the problem has.


class Witness(NamedTuple):
    """The assignment by which a trace backs its claim that a formula can be satisfied."""

    literals: list[int] | None = None  # In the user's numbering.
    flaw: str = ""  # Why the claim does not count, if it does not.


class Task(abc.ABC, Generic[Problem, Answer]):
    """A family of problems, with a teacher whose steps a model learns to write, and a checker.

    A task needs `sample`, `read_answer`, and `solve` or `accepts_answer` or both.
    """

    is_teacher_exact = True  # If not, the checker may refuse some of the teacher's own answers.
    _needs_frames = False  # Whether some sampled problems' whole traces are past the limit.

    def __init__(self, config: TaskConfig) -> None:
        self.config = config

    def sample(self, rng: random.Random, size: Any) -> Problem:
        """A random problem of one of `sizes`. All randomness must come from `rng`."""
        raise UserError(f"the task {self.config.name} must define sample, or have --task.traces")

    def solve(self, problem: Problem, trace: Trace) -> Answer:
        """The teacher: the answer, with the steps to it written into `trace`."""
        raise NotImplementedError

    def accepts_answer(self, problem: Problem, answer: Answer) -> bool:
        """The checker: whether an answer is right. It takes the place of `is_correct`."""
        raise NotImplementedError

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
            problem = self.sample(rng, self.sizes[index % len(self.sizes)])
            tokens.update(prompt_of(self, problem), self._reference(problem)[0])
        return sorted(tokens)

    def variant(self, rng: random.Random, problem: Problem) -> Problem:
        """A sampled problem written another way, as under other names, for --data.variants."""
        raise NotImplementedError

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

    def most_tokens(self, problem: Problem) -> int | None:
        """The tokens that a sound trace may take, where that can be far more than the teacher's."""
        return None

    def measures_of(self, problem: Problem, answer: Answer) -> Mapping[str, float]:
        """Figures on a right answer, such as its length. The scores give the mean of each."""
        return {}

    def reward_for(
        self, problem: Problem, answer: Answer | None, is_right: bool, trace: list[str]
    ) -> float:
        """What reinforcement learning raises. A sample that did not finish has no answer."""
        return float(is_right)

    def describe(self, problem: Problem, answer: Answer) -> str:
        """An answer as a person would like to read it."""
        return str(answer)

    def describe_problem(self, problem: Problem) -> str:
        """A problem as a person would like to read it, for the viewer."""
        return self.prompt(problem)

    def answer_grid(self, problem: Problem, answer: Answer) -> Sequence[Sequence[object]] | None:
        """An answer as a table for the viewer, with the headings first. None uses `describe`."""
        return None

    def name_tokens(self, problem: Problem) -> Mapping[str, str]:
        """The user's own names for some tokens, which the viewer shows in their place."""
        return {}

    @functools.cached_property
    def sizes(self) -> tuple[Size, ...]:
        """The sizes in --task.size."""
        return parse_sizes(self.config.size)

    @functools.cached_property
    def eval_sizes(self) -> tuple[Size, ...]:
        """The sizes that are scored, unless an evaluation names its own."""
        return self.sizes

    def _reference(self, problem: Problem) -> tuple[list[str], Answer | None]:
        """The teacher's trace, checked, and its answer. Nothing, where there is no teacher."""
        if not defines(self, "solve"):
            return [], None
        return taught(self, problem, Trace())

    def _can_be_scored(self, problem: Problem) -> bool:
        return True

    def _witness(
        self, given: Problem, adapted: Problem, answer: Answer | None, trace: list[str]
    ) -> Witness:
        """What a finished trace, with its thoughts, offers beside its answer."""
        return Witness()

    def _changes(self, given: Problem, adapted: Problem) -> Iterable[str]:
        """Sentences on what `adapt` did."""
        if self.prompt(given) != self.prompt(adapted):
            yield "The model was given another problem with the same answer, as its prompt shows."

    def _amounts(self, given: Problem, adapted: Problem) -> Iterable[Amount]:
        """What may put a problem out of a model's range."""
        return ()

    def _unlearnt(self, problem: Problem) -> str:
        """How a problem that the tokens can spell is unlike all that are sampled, if it is."""
        return ""


def defines(task: Task, method: str) -> bool:
    """Whether a task has its own version of a method."""
    return getattr(type(task), method) is not getattr(Task, method)


def taught(task: Task, problem: Any, trace: Trace) -> tuple[list[str], Any]:
    """What the teacher writes into a trace, checked, and its answer."""
    try:
        answer = task.solve(problem, trace)
        return trace.finished(), answer
    except TraceError as error:
        raise type(error)(blame(error, prompt_of(task, problem))) from None


def prompt_of(task: Task, problem: Any) -> list[str]:
    """A prompt's words, or its text whole."""
    prompt = task.prompt(problem)
    return [prompt] if isinstance(prompt, Text) else words([prompt])


def counts(task: Task, least: int, most: int) -> list[int]:
    """The task's sizes, which must be whole numbers within the bounds."""
    sizes = [size for size in task.sizes if isinstance(size, int) and least <= size <= most]
    if len(sizes) < len(task.sizes):
        raise UserError(
            f"--task.size={task.config.size}: {task.config.name} has sizes {least} to {most}"
        )
    return sizes
