"""Users' problems as examples: from a text, or from the lines of a JSONL file."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NoReturn

from cot_jax.errors import InputError, UserError
from cot_jax.tasks.example import Example
from cot_jax.tasks.files import Source, limited, parse_record, prompt_in, read_lines, size_in
from cot_jax.tasks.mixture import parse_among
from cot_jax.tasks.task import Task

OnError = Callable[[UserError], None]
"""Is told of a problem that cannot be read. Unless it raises, the others go on."""


def stop(error: UserError) -> NoReturn:
    """The `OnError` for which one bad problem ends the job."""
    raise error from None


def read_problem(task: Task, source: Source, adapt: bool = True) -> Example:
    """The problem in a text: put as a model of the task knows it, or else exactly as written."""
    with source.blamed():
        own, problem = parse_among(task, source.text)
        size = own.size_of(problem)
        known = own.adapt(problem) if adapt else problem
        return Example.of(own, known, size, origin=source, unadapted=problem)


def read_problems(
    task: Task, path: str, adapt: bool = True, on_error: OnError = stop
) -> Iterator[Example]:
    """The problems in a JSONL file. A line has a prompt in `text`, or a user's `problem`."""
    for _, place, data in read_lines(path):
        try:
            example = _read_line(task, place, data, adapt)
        except UserError as error:
            on_error(error)
        else:
            yield example


def _read_line(task: Task, place: str, data: bytes, adapt: bool) -> Example:
    source, record = parse_record(place, data, "text", "problem")
    if source.text is record.get("text"):
        with source.blamed():
            source = source._replace(text=prompt_in(source.text))
        with source.blamed():
            try:
                own, problem = parse_among(task, source.text)
            except InputError as error:
                raise InputError(str(error)) from None  # Its line is the prompt's, not the file's.
            example = Example.of(own, problem, origin=source)
        example = example.solved()
    else:
        with source.blamed():
            limited(source.text, "its problem")
        text = source.text.removeprefix("\ufeff")  # A file's content may bring its mark along.
        example = read_problem(task, Source(f"{place}: its problem", text), adapt)
    size = example.size if (given := size_in(record)) is None else given
    return dataclasses.replace(example, size=size, id=record.get("id"))
