"""Has a model solve a problem, and checks its answer against the exact solver.

usage: cot-jax solve --model=NAME_OR_WORKDIR FILE

On SAT and QBF it prints and exits as solvers do: 10 for true, 20 for false and 0 for unknown.
"""

import contextlib

from cot_jax.cli import problems
from cot_jax.cli.options import Options


def declare(options: Options) -> None:
    problems.declare_model(options)
    problems.declare_problem(options)


def run(options: Options) -> int:
    folder, source = options.require("model", "qbf"), problems.problem_source(options)

    from cot_jax.jobs.inference import attempt, load_model, pose
    from cot_jax.reports.terminal import Watch, erasures
    from cot_jax.tasks.logic.formula_task import EXIT_CODES, FormulaTask

    model = load_model(folder, options["exp"])
    task, mode = model.task, model.export.config.mode
    problem, example = pose(model, source)
    with contextlib.ExitStack() as stack:
        write = None
        if options["watch"]:
            reference = None if example.answer is None else example.written(mode)
            watch = Watch(example.prompt, erase=mode == "pencil", reference=reference)
            write = stack.enter_context(watch).write
        solution = attempt(model, example, options.settings(), write)
    problems.save_view(options, solution)

    shown = None if solution.correct is False else solution.answer
    remarks = []
    if solution.trace:
        remarks += erasures(solution.prompt, solution.trace, erase=mode == "pencil").splitlines()
    if solution.correct:
        same = "the same as" if solution.trace == solution.reference else "unlike"
        remarks.append(f"The exact solver confirms the answer. The trace is {same} its own.")
    elif solution.correct is None and solution.answer is not None:
        remarks.append(f"Unchecked: {solution.reason}.")
    else:
        remarks.append(f"Unknown: {solution.reason}.")

    if options["json"]:
        keys = ("answer", "correct", "status", "max_context", "reason")
        fields = {key: getattr(solution, key) for key in keys}
        problems.print_json(fields | {"tokens": len(solution.trace)})
    elif isinstance(task, FormulaTask):
        print(*(f"c {remark}".rstrip() for remark in remarks), sep="\n")
        print(task.verdict_line(problem, shown))
    else:
        print(*remarks, sep="\n")
        if shown is not None:
            print(task.describe(example.problem, shown))
    return EXIT_CODES[shown] if isinstance(task, FormulaTask) else 0
