"""Trains and evaluates an experiment or a sweep, here or on a Cloud TPU. Run it again to resume.

usage: cot-jax train --exp=qbf_pencil [--workdir=DIR] [--train.steps=500 ...]
       cot-jax train --exp=qbf_pencil --sweep=task.size=3,4 --sweep=mode=pencil,cot
       cot-jax train --sweep=accuracy    (or table, time_budget, convergence, context)
       cot-jax train --exp=qbf_pencil --tpu=NAME --zone=ZONE --accelerator=v5litepod-8

A setting that is not given comes from the experiment and the scale.
"""

from pathlib import Path

from cot_jax.cli import cloud, problems
from cot_jax.cli.options import Options, say
from cot_jax.errors import UserError
from cot_jax.sweeps.points import Point, points, sweep_name


def declare(options: Options) -> None:
    options.add("exp", str, "A name such as qbf_pencil, or your own .py or .jsonl file.")
    options.add("workdir", str, "Where the run lives, locally or in gs://. Default: runs/EXP.")
    options.add("scale", str, "small or paper. Default: small on a CPU, paper on an accelerator.")
    options.add("sweep", list, "FLAG=VALUE,VALUE, or a named sweep. Repeat it for a product.")
    options.add("sweep_index", int, "Run only this point of the sweep, counting from 0.")
    options.add("json", bool, "Print JSON alone.")
    cloud.declare(options)
    options.add_settings()


def run(options: Options) -> int:
    options.no_arguments()
    if (code := cloud.manage(options)) is not None:
        return code
    sweeps = options["sweep"] or []
    index = options["sweep_index"]
    if index is not None and not sweeps:
        raise UserError("--sweep_index needs a --sweep")
    runs = points(sweeps, options["exp"], options["scale"], options.settings())
    if index is not None and not 0 <= index < len(runs):
        raise UserError(f"--sweep_index must be from 0 to {len(runs) - 1}")
    if options["tpu"]:
        return _on_cloud(options, runs)
    problems.tune(options)
    name = sweep_name(sweeps) or Path(runs[0].experiment).stem + "_sweep" * bool(sweeps)
    workdir = options["workdir"] or f"runs/{name}"
    return _sweep(options, runs, workdir) if sweeps else _single(options, runs[0], workdir)


def _single(options: Options, point: Point, workdir: str) -> int:
    from cot_jax.api.run import train
    from cot_jax.reports.tables import score_table
    from cot_jax.reports.terminal import erasures
    from cot_jax.sweeps.run import experiment_at
    from cot_jax.training.workdir import Workdir

    result = train(experiment_at(point, Workdir(workdir)), workdir)
    if options["json"]:
        problems.print_json(result.scores)
        return 0
    if example := result.example:
        say(f"An unseen problem: {example.reason or 'the model solved it'}.")
        say(erasures(example.prompt, example.trace, erase=example.mode.erases), "")
    say(score_table(result.scores))
    if result.lost_targets:
        say(f"{result.lost_targets:.1%} of the training targets were lost to long traces.")
    return 0


def _sweep(options: Options, runs: list[Point], workdir: str) -> int:
    from cot_jax.reports.tables import text_table
    from cot_jax.sweeps.run import run_sweep

    rows = run_sweep(runs, workdir, options["sweep_index"], sweep_name(options["sweep"]))
    if options["json"]:
        problems.print_json(rows)
    else:
        say(text_table(rows))
    return int(any(row["status"] == "failed" for row in rows))


def _on_cloud(options: Options, runs: list[Point]) -> int:
    """Checks what can be checked here, before anything is billed."""
    from cot_jax.api.experiments import find_experiment
    from cot_jax.models.export import bundled_names
    from cot_jax.sharding.mesh import check_division
    from cot_jax.training.fit import check_reading, fit_to_task

    chips = cloud.wanted_accelerator(options).chips
    traces, unnamed = set(), False
    for point in runs:
        scale = point.scale or "paper"
        experiment = find_experiment(point.experiment, scale, point.settings, point.defaults)
        experiment = experiment.warmed()
        check_division(experiment.config, chips)
        is_installed = experiment.config.train.init_from in bundled_names()
        if experiment.start and "train.init_from" not in point.settings and not is_installed:
            raise UserError(
                "--tpu sends the model that a flag names; give --train.init_from as one"
            )
        if (
            not experiment.start
            and Path(source := experiment.config.model.pretrained).is_absolute()
        ):
            raise UserError(f"--tpu cannot send the folder {source}; name a model on the hub")
        check_reading(fit_to_task(experiment))
        traces.add(experiment.config.task.traces)
        if point.experiment.lower().endswith(".py") and "task.traces" not in point.settings:
            unnamed |= bool(experiment.config.task.traces)
    given = {name: options[name] for name in ("sweep_index", "json")} | options.settings()
    given["scale"] = options["scale"] or "paper"
    if unnamed:  # Only files that a flag names are shipped, and a flag holds for every point.
        if len(traces) > 1:
            raise UserError(
                "the sweep's experiments differ in task.traces, which --tpu cannot send; "
                "launch each one by itself, or use --sweep=task.traces=FILE,FILE"
            )
        given["task.traces"] = traces.pop()
    flags = [f"--{name}={value}" for name, value in given.items() if value is not None]
    flags += [f"--sweep={sweep}" for sweep in options["sweep"] or []]
    return cloud.launch(options, options["exp"], options["workdir"], flags)
