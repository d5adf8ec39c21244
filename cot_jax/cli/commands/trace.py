"""Shows the reference algorithm's trace for a problem. It needs no model.

usage: cot-jax trace --task=qbf FILE

A .jsonl FILE holds a `problem`, or a prompt in `text`, on each line, and gives one result a line.
"""

from cot_jax.cli import problems
from cot_jax.cli.options import Options, say


def declare(options: Options) -> None:
    problems.declare_task(options)
    problems.declare_problem(options)


def run(options: Options) -> int:
    from cot_jax.api.solution import of_teacher
    from cot_jax.pencil.mode import Mode
    from cot_jax.reports.terminal import Watch
    from cot_jax.tasks.problems import read_problem, read_problems

    experiment, path = problems.chosen_task(options), problems.problem_path(options)
    task, mode, many = experiment.task, Mode(experiment.config.mode), problems.are_many(options)
    if many:
        examples = read_problems(task, str(path), adapt=False)
    else:
        examples = iter([read_problem(task, problems.problem_source(options), adapt=False)])
    for example in examples:
        solution = of_teacher(example, mode)
        problems.save_view(options, solution)
        if options["watch"]:
            with Watch(solution.prompt, erase=mode.erases) as watch:
                watch.write(solution.trace)
        if options["json"]:
            keys = ("answer", "prompt", "trace", "max_context")
            problems.print_json({key: getattr(solution, key) for key in keys})
            continue
        answer = example.task.describe(example.problem, solution.answer)
        if solution.correct is False:
            answer += "\nThe checker refuses this answer."
        sizes = f"{len(solution.trace):,} tokens in a context of {solution.max_context:,}"
        if many:
            say(f"{' '.join(answer.split())} ({sizes})")
        else:
            say(" ".join(solution.prompt), "", " ".join(solution.trace), "", sizes, "", answer)
    return 0
