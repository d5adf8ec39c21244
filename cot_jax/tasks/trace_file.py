"""A task made of the finished traces in a JSONL file."""

import array
import dataclasses
import functools
import hashlib
import os
import random
import re
from typing import Any, NamedTuple

import numpy as np

from cot_jax.config.schema import TaskConfig
from cot_jax.config.sizes import Size
from cot_jax.errors import InputError, UserError, excerpt
from cot_jax.pencil.rule import conclusion
from cot_jax.pencil.text import Text, joined
from cot_jax.pencil.trace import Trace, check_markers
from cot_jax.pencil.vocabulary import CALL, END, END_OF_PROMPT, RETURN, SEP
from cot_jax.tasks.files import Source, locate_records, prompt_in, record_at, size_in
from cot_jax.tasks.splits import split_of
from cot_jax.tasks.task import Task

_ENOUGH = 200  # So many different prompts all but surely fall to both splits.
_MARKER = re.compile(f"({'|'.join(map(re.escape, (CALL, SEP, RETURN)))})")
# A marker that is written as a word has two spaces, where erasing it should leave one.
_SPARE_SPACE = re.compile(rf" (?={_MARKER.pattern}(?:\s|$))")


class Recorded(NamedTuple):
    """One line of the file."""

    prompt: str
    trace: str
    size: Size | None


@dataclasses.dataclass(frozen=True)
class _Index:
    """All that is kept of the file and sent to data workers: 16 bytes a line, and the tokens."""

    offsets: array.array
    keys: array.array  # Digests of the prompts.
    tokens: list[str]
    divisible: bool


class TraceFile(Task[Recorded, str | None]):
    """Draws the lines of --task.traces evenly. The answer is the text that a trace leaves."""

    def __init__(self, config: TaskConfig) -> None:
        super().__init__(config)
        if config.traces == "-" or (
            os.path.exists(config.traces) and not os.path.isfile(config.traces)
        ):
            raise UserError(f"--task.traces={config.traces} must be a file, as it is read often")
        self._path = os.path.abspath(config.traces)  # A worker may start in another folder.
        self._salt = ""

    @functools.cached_property
    def sizes(self) -> tuple[Any, ...]:
        """No size is asked for, so the file keeps its proportions and each line its own size."""
        return (None,)

    def sample(self, rng: random.Random, size: None) -> Recorded:
        if not self._index.divisible:
            raise UserError(
                f"{self.config.traces} has only one prompt, too few to give both training and "
                "evaluation one; add more (about one in 8 is held out)"
            )
        return self._read(rng.randrange(len(self._index.keys)))

    def prompt(self, problem: Recorded) -> str:
        return problem.prompt

    def solve(self, problem: Recorded, trace: Trace) -> str | None:
        tokens = self._tokens(problem.trace)
        trace.extend(tokens)
        return _spaced(joined(conclusion(tokens))) if tokens else None

    def _tokens(self, trace: str) -> list[str]:
        return trace.split()

    def read_answer(self, problem: Recorded, tokens: list[str]) -> str:
        return " ".join(tokens)

    def parse(self, text: str) -> Recorded:
        prompt = prompt_in(text)
        [lines] = np.nonzero(np.asarray(self._index.keys) == _key(prompt))
        return self._read(lines[0]) if len(lines) else self._unlisted(prompt)

    def _unlisted(self, prompt: str) -> Recorded:
        raise InputError(
            f"the prompt {excerpt(_spaced(prompt), 60)!r} is not in {self.config.traces}, "
            "and a file of traces knows no other problems"
        )

    def vocabulary(self) -> list[str]:
        return self._index.tokens

    def canonical(self, problem: Recorded) -> str:
        return _spaced(problem.prompt) + self._salt

    def size_of(self, problem: Recorded) -> Size | None:
        return problem.size

    @functools.cached_property
    def _index(self) -> _Index:
        """Checks every line, so that a broken one stops a run before its first step."""
        offsets, keys = array.array("q"), array.array("q")
        tokens, first = set[str](), set[Recorded]()
        for offset, source, record in locate_records(self._path):
            with source.blamed():
                problem = _recorded(source, record)
                tokens.update(self._checked_words(problem))
                keys.append(_key(problem.prompt))
            offsets.append(offset)
            if len(first) < _ENOUGH:
                first.add(Recorded(_spaced(problem.prompt), "", None))
        # By chance a few dozen prompts may all fall to one split, and are then hashed anew.
        while len(first) > 1 and len({split_of(self, problem) for problem in first}) == 1:
            self._salt += " "
        return _Index(offsets, keys, sorted(tokens), divisible=len(first) > 1)

    def _checked_words(self, problem: Recorded) -> list[str]:
        prompt, trace = problem.prompt.split(), Trace()
        trace.write(problem.trace)
        check_markers(prompt, trace.tokens)
        return prompt + trace.tokens

    def _read(self, line: int) -> Recorded:
        changed = f"{self.config.traces} changed while it was in use; start again"
        try:
            problem = _recorded(*record_at(self._path, self._index.offsets[line]))
        except UserError as error:
            raise UserError(f"{changed} ({error})") from None
        if _key(problem.prompt) != self._index.keys[line]:
            raise UserError(changed)
        return problem


class TextFile(TraceFile):
    """The same file for a language model, which reads its texts with all their spacing."""

    def prompt(self, problem: Recorded) -> str:
        return Text(problem.prompt)

    def _tokens(self, trace: str) -> list[str]:
        parts = _MARKER.split(_SPARE_SPACE.sub("", trace))
        parts[::2] = map(Text, parts[::2])
        return list(filter(None, parts))

    def _unlisted(self, prompt: str) -> Recorded:
        """A language model may try any prompt."""
        return Recorded(prompt, "", None)

    def _checked_words(self, problem: Recorded) -> list[str]:
        problem.trace.encode()  # JSON can spell half of a character, which is no text.
        self.solve(problem, trace := Trace())
        check_markers((), trace.tokens)
        return []


def _recorded(source: Source, record: dict[str, Any]) -> Recorded:
    trace = source.text.partition(END_OF_PROMPT)[2].strip().removesuffix(END)
    if not trace:
        raise InputError(f'"text" must be a prompt, then {END_OF_PROMPT}, then a trace')
    return Recorded(prompt_in(source.text), trace, size_in(record))


def _spaced(text: str) -> str:
    return " ".join(text.split())


def _key(prompt: str) -> int:
    return int.from_bytes(hashlib.sha256(_spaced(prompt).encode()).digest()[:8], signed=True)
