"""Whether a problem is within a model's range. This is decided here alone, before decoding."""

import dataclasses
import re

from cot_jax.config.schema import Config
from cot_jax.evaluation.model import Model
from cot_jax.pencil.mode import Mode
from cot_jax.pencil.rule import longest_context
from cot_jax.pencil.trace import LongTraceError
from cot_jax.pencil.vocabulary import UnknownTokenError
from cot_jax.tasks.example import Example
from cot_jax.tasks.mixture import members_of
from cot_jax.tasks.streaming import is_long


def admit(model: Model, config: Config, example: Example, whole_trace: bool) -> tuple[Example, str]:
    """The example solved and in the model's tokens, and why it is out of range, if it is.

    The context must hold the prompt, or with `whole_trace` all that the teacher needs, unless the
    model has learnt from its own samples. A user's prompt that is out of range is not solved, as
    that may take long.
    """
    vocabulary = model.export.vocabulary
    if is_long(example.task, example.problem):
        example = dataclasses.replace(example, trace=[], answer=None, is_solved=True)
    if example.origin and not example.is_solved:
        unsolved = example.as_seen(vocabulary)
        if reason := _beyond(model, config, unsolved, whole_trace):
            return unsolved, reason
    try:
        example = example.solved().as_seen(vocabulary)
    except LongTraceError as error:
        if example.origin and whole_trace:  # Who asks for a solution hears of it, by its place.
            raise
        return example.as_seen(vocabulary), str(error)
    return example, _beyond(model, config, example, whole_trace)


def _beyond(model: Model, config: Config, example: Example, whole_trace: bool) -> str:
    vocabulary, mode = model.export.vocabulary, Mode(config.mode)
    trace = mode.written(example.trace)
    try:
        vocabulary.encode_prompt(example.prompt)
        vocabulary.encode(trace)
    except UnknownTokenError as error:
        return _past_its_tokens(model, example) or _with_size(model, example, str(error))
    follows_teacher = whole_trace and not model.export.config.rl.group
    needed = longest_context(example.prompt, trace if follows_teacher else (), mode.erases)
    if needed > config.model.context:
        cause = (
            f"it needs a context of {needed} tokens, and this model's is {config.model.context}; "
            "--model.context raises that"
        )
        return _with_size(model, example, cause)
    return ""


def _past_its_tokens(model: Model, example: Example) -> str:
    """What the model has no token for, in the terms of the problem."""
    tokens = model.export.vocabulary.tokens
    for amount in example.task._amounts(example.given, example.problem):
        if amount.token.format(amount.value) in tokens:
            continue
        found = map(re.compile(amount.token.format("([0-9]+)")).fullmatch, tokens)
        if known := sorted(int(match[1]) for match in found if match):
            span = f"only {' or '.join(map(str, known))}"
            if not known[0] < amount.value < known[-1]:
                span = f"up to {known[-1]}" if amount.value > known[-1] else f"at least {known[0]}"
            limit = re.sub(r"\b(1 \w+)s$", r"\1", amount.limit.format(span))
            return f"this model knows {limit}, and {amount.found}"
    return ""


def _with_size(model: Model, example: Example, cause: str) -> str:
    """A cause, after the problem's size if the model did not train on that."""
    for task in members_of(model.task):
        sizes = [str(size) for size in task.sizes if size is not None]
        own = task.config.name == example.task.config.name
        if own and sizes and example.size is not None and str(example.size) not in sizes:
            learnt = f"this model learnt size {task.config.size}"
            return f"it has size {example.size}, and {learnt}: {cause}"
    return cause
