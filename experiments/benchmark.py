"""Times training, decoding and the data pipeline beside PyTorch, on the devices at hand.

usage: python experiments/benchmark.py [--json]

docs/speed.md gives the method. Each part runs in a process of its own, never two at once, so that
each has the whole machine and its own peak memory.
"""

import contextlib
import functools
import importlib
import importlib.metadata
import importlib.util
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from cot_jax.experiments.speed.workload import TURNS, Plan

from cot_jax.cli.options import Options, note
from cot_jax.errors import UserError
from cot_jax.sharding.devices import tune_process


@functools.cache
def _started(part: str, *arguments: Any) -> Any:
    tune_process()
    module, function = part.split(".")
    found = importlib.import_module(f"cot_jax.experiments.speed.{module}")
    return getattr(found, function)(*arguments)


def _turn(*part: Any) -> Any:
    started = _started(*part)
    return next(started) if isinstance(started, Iterator) else started


def _apart(functions: str, *arguments: Any) -> list[Any]:
    """Each function's result, from a process of its own.

    They take turns, so that a machine whose speed drifts is as kind to one as to the other.
    """
    note(f"{functions} {' '.join(map(str, arguments[1:]))}")
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = {f: stack.enter_context(ProcessPoolExecutor(1, spawn)) for f in functions.split()}
        for _ in range(TURNS):
            results = [pool.submit(_turn, f, *arguments).result() for f, pool in pools.items()]
    note(f"  {results}")  # A run that is cut short still tells what it had measured.
    return results


def measure(options: Options) -> dict[str, Any]:
    """The headline ratios, then every figure behind them."""
    began = time.perf_counter()
    plan = Plan(options["scale"], options["seconds"], 0, options["decode_size"])
    parts: dict[str, Any] = {}
    # The baseline uses one GPU, so we do too.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # And we share it.
    [platform] = _apart("ours.platform", options["mesh.platform"] or "auto")
    if options["check_attention"]:
        [parts["attention_errors"]] = _apart("attention.errors", plan)
    for size in (6, 10):
        trainers = {"train_qbf{}": "ours.training", "baseline_train_qbf{}": "baseline.training"}
        if platform == "cpu":  # An accelerator's batch would not fit.
            trainers["train_qbf{}_without_remat"] = "ours.training_without_remat"
        found = _apart(" ".join(trainers.values()), plan, size)
        parts |= {name.format(size): x for name, x in zip(trainers, found, strict=True)}
    plan = plan._replace(problems=options["problems"] or (64 if platform == "cpu" else 512))
    [parts["train_small_qbf3"]] = _apart("ours.training", plan._replace(scale="small"), 3)
    parts["decode"], parts["baseline_decode"] = _apart("ours.decoding baseline.decoding", plan)
    parts["pipeline"], parts["lazy_frames"] = _apart("data.pipeline data.lazy_frames", plan)
    [parts["attention"]] = _apart("attention.row_scaling", plan)
    [parts["rl"]] = _apart("policy.steps", plan)
    learning = {}
    if options["time_to_accuracy"]:
        [parts["time_to_accuracy"]] = _apart("learning.time_to_accuracy", plan)
        learning["time_to_accuracy_speedup"] = parts["time_to_accuracy"]["speedup"]

    # A ratio across kinds of hardware, such as a TPU over PyTorch on its host, would mean nothing.
    alike = parts["baseline_train_qbf6"]["platform"] == platform

    def speedup(part: str, ours: str = "", theirs: str = "") -> float | None:
        unit = "tokens_per_second"
        ratio = parts[part][ours + unit] / parts[f"baseline_{part}"][theirs + unit]
        return ratio if alike else None

    short, long = parts["attention"].values()
    lazy = parts["lazy_frames"]
    libraries = ("jax", "torch", "transformers")
    return {
        "train_speedup_qbf6": speedup("train_qbf6"),
        "train_speedup_qbf10": speedup("train_qbf10"),
        "train_utilisation": min(parts[f"train_qbf{size}"]["utilisation"] for size in (6, 10)),
        "decode_speedup_single": speedup("decode", "single_", "cached_"),
        "decode_speedup_single_without_drafts": speedup(
            "decode", "single_without_drafts_", "cached_"
        ),
        "decode_speedup_batch": speedup("decode", "batch_", "cached_"),
        "attention_row_scaling": long / short,
        "pipeline_worst_tokens_per_second": min(parts["pipeline"].values()),
        "lazy_frames_scaling": lazy["qbf20_seconds"] / lazy["qbf10_seconds"],
        "rl_samples_per_second": parts["rl"]["samples_per_second"],
        "rl_host_share": parts["rl"]["host_share"],
        **learning,
        **parts,
        "seconds": time.perf_counter() - began,
        "plan": plan._asdict(),
        "versions": {name: importlib.metadata.version(name) for name in libraries},
    }


def _show(name: str, value: Any, indent: str = "") -> None:
    if isinstance(value, dict):
        print(name)
        for item in value.items():
            _show(*item, indent="  ")
        return
    if isinstance(value, int | float) and not isinstance(value, bool):
        value = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    print(f"{indent + name:44}{value}")


def main(words: list[str]) -> int:
    """Exits 1 if a back end is wrong."""
    options = Options()
    options.add("json", bool, "Print JSON alone.")
    options.add("check_attention", bool, "Also hold each attention back end to the dense twin.")
    options.add("time_to_accuracy", bool, "Also train with sampled frames and without. Slow.")
    options.add("scale", str, "The model's size: small or paper.", "paper")
    options.add("seconds", float, "How long to time each training speed for.", 15.0)
    options.add("problems", int, "How many to decode together. Default: 64 on a CPU, else 512.")
    options.add("decode_size", int, "The size of the QBF problems to decode.", 5)
    options.add_settings(("mesh.platform",))
    if "--help" in words:
        print(f"{__doc__}\n{options.help()}")
        return 0
    options.parse(words)
    options.no_arguments()
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise UserError("the baseline needs PyTorch: pip install '.[benchmark]'")

    results = measure(options)
    if options["json"]:
        print(json.dumps(results, indent=2))
    else:
        for item in results.items():
            _show(*item)
    from cot_jax.experiments.speed.attention import TOLERANCE

    return int(not all(error < TOLERANCE for error in results.get("attention_errors", {}).values()))


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except UserError as error:
        sys.exit(f"error: {error}")
