"""Has a model solve problems, and checks its answers.

usage: cot-jax solve --model=NAME_OR_WORKDIR FILE...

On one SAT or QBF formula it prints and exits as solvers do: 10 for true, 20 for false and 0 for
unknown. Several files, or a .jsonl file, give one line each, and exit 0 unless one is unreadable.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from cot_jax.cli import problems
from cot_jax.cli.options import Options, complain, say
from cot_jax.errors import UserError

if TYPE_CHECKING:
    from cot_jax.config.schema import Config
    from cot_jax.evaluation.attempt import Attempt
    from cot_jax.evaluation.following import Output
    from cot_jax.evaluation.model import Model
    from cot_jax.tasks.example import Example


def declare(options: Options) -> None:
    problems.declare_model(options)
    problems.declare_problem(options)
    options.add("moves", str, "Write the moves of a hanoi plan to this file, as they are decoded.")


def run(options: Options) -> int:
    options.require("model", "qbf")
    many = problems.are_many(options)
    if many and options["moves"]:
        raise UserError(
            "--moves holds the plan of one problem, and a .jsonl file or a list has many"
        )
    source = None if many else problems.problem_source(options)

    from cot_jax.api.inference import configured
    from cot_jax.tasks.problems import read_problem

    model, config = configured(problems.chosen_model(options), options.settings())
    if source is None:
        return _many(options, model, config)
    return _one(options, model, config, read_problem(model.task, source))


def _one(options: Options, model: "Model", config: "Config", example: "Example") -> int:
    from cot_jax.api.solution import Solution
    from cot_jax.evaluation.runner import Runner
    from cot_jax.pencil.mode import Mode
    from cot_jax.reports.terminal import Watch, erasures
    from cot_jax.tasks.logic.formula_task import EXIT_CODES, FormulaTask

    mode, task = Mode(config.mode), example.task
    with contextlib.ExitStack() as stack:

        def watch(solved: "Example") -> Callable[[list[str]], None]:
            reference = None if solved.answer is None else mode.written(solved.trace)
            shown = Watch(solved.prompt, erase=mode.erases, reference=reference)
            return stack.enter_context(shown).write

        runner = Runner(model, config, 1, whole_trace=True)
        output = None
        if options["moves"]:
            output = stack.enter_context(_moves_file(options, model, config, example))
        [attempt] = runner.attempts(
            [(0, example)], watch if options["watch"] else None, output=output
        )
    problems.save_view(options, Solution.of(attempt))

    answer = _trusted(attempt)
    remarks = []
    if attempt.tokens > len(attempt.trace):
        remarks.append(
            f"{attempt.tokens:,} tokens written; longest context {attempt.max_context:,}"
        )
    elif attempt.trace:
        remarks += erasures(attempt.prompt, attempt.trace, erase=mode.erases).splitlines()
    remarks.append(_remark(attempt))
    if options["json"]:
        problems.print_json(_fields(attempt))
    elif isinstance(task, FormulaTask):
        say(*(f"c {remark}".rstrip() for remark in remarks), _answer_text(example, attempt))
    else:
        say(*remarks, *([] if answer is None else [_answer_text(example, attempt)]))
    return EXIT_CODES[answer] if isinstance(task, FormulaTask) else 0


@contextlib.contextmanager
def _moves_file(
    options: Options, model: "Model", config: "Config", example: "Example"
) -> Iterator["Output | None"]:
    """A problem that is out of range leaves an earlier plan's file alone."""
    from cot_jax.evaluation.reach import admit
    from cot_jax.tasks.streaming import StreamingTask

    if not isinstance(example.task, StreamingTask):
        raise UserError(f"--moves is for hanoi; the task {example.task.config.name} streams none")
    if admit(model, config, example, whole_trace=True)[1]:
        yield None
        return
    with problems.new_file("moves", options["moves"], *options.arguments).open("w") as file:
        yield lambda lines: file.writelines(f"{line}\n" for line in lines)


def _many(options: Options, model: "Model", config: "Config") -> int:
    from cot_jax.evaluation.runner import Runner
    from cot_jax.tasks.files import is_jsonl, read_source
    from cot_jax.tasks.problems import read_problem, read_problems

    errors: list[UserError] = []

    def unreadable(error: UserError) -> None:
        errors.append(error)
        complain(error)

    def read() -> Iterator[tuple[int, "Example"]]:
        """An unreadable problem keeps its place in the count."""
        count = 0
        for path in options.arguments:
            try:
                if is_jsonl(path):
                    found = read_problems(model.task, path, on_error=unreadable)
                else:
                    found = iter([read_problem(model.task, read_source(path))])
                for count, example in enumerate(found, count + 1):  # noqa: B020
                    yield count - 1 + len(errors), example
            except UserError as error:
                unreadable(error)

    listed = dict(read())
    runner = Runner(model, config, len(listed), whole_trace=True)
    lines: dict[int, str] = {}
    for attempt in runner.attempts(listed.items(), on_error=unreadable):
        lines[attempt.index] = _line(listed[attempt.index], attempt, options["json"])
    for index in sorted(lines):
        say(lines[index])
    return int(bool(errors))


def _line(example: "Example", attempt: "Attempt", as_json: bool) -> str:
    from cot_jax.config.stored import json_line

    assert example.origin
    place = example.origin.name.removesuffix(": its problem")
    if as_json:
        named = {} if example.id is None else {"id": example.id}
        return json_line({"index": attempt.index, **named, "file": place, **_fields(attempt)})
    said = "" if _trusted(attempt) is None else " ".join(_answer_text(example, attempt).split())
    return " ".join(filter(None, [f"{place}:", said, "" if attempt.correct else _remark(attempt)]))


def _trusted(attempt: "Attempt") -> Any:
    return None if attempt.correct is False else attempt.answer


def _remark(attempt: "Attempt") -> str:
    is_exact = attempt._example and attempt._example.task.is_teacher_exact
    if attempt.correct and (attempt.reference_answer is None or not is_exact):
        return "The checker confirms the answer."
    if attempt.correct:
        same = "the same as" if attempt.trace == attempt.reference else "unlike"
        return f"The exact solver confirms the answer. The trace is {same} its own."
    return f"{'Unknown' if _trusted(attempt) is None else 'Unchecked'}: {attempt.reason}."


def _answer_text(example: "Example", attempt: "Attempt") -> str:
    from cot_jax.tasks.logic.formula_task import FormulaTask

    answer = _trusted(attempt)
    if isinstance(example.task, FormulaTask):
        assert example.origin  # The line counts the user's variables, not the model's.
        verdict = example.task.verdict_line(example.task.parse(example.origin.text), answer)
        if answer and attempt.assignment is not None:
            return f"{verdict}\nv {' '.join(map(str, [*attempt.assignment, 0]))}"
        return verdict
    return example.task.describe(example.problem, answer)


def _fields(attempt: "Attempt") -> dict[str, Any]:
    keys = ("answer", "correct", "status", "max_context", "reason", "tokens")
    return {key: getattr(attempt, key) for key in keys} | problems.assignment_field(attempt)
