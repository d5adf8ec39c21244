"""Reinforcement learning beside its start, its teacher, and as long a time of supervised training.

usage: python experiments/rl_table.py countdown DIR > experiments/results/rl_countdown.json
       python experiments/rl_table.py notes DIR > experiments/results/rl_notes.json

Every run resumes. The control's steps come from the clock, so keep the machine's load even.
"""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

import cot_jax
from cot_jax.evaluation.evaluate import unseen
from cot_jax.evaluation.model import Model
from cot_jax.pencil.rule import longest_context

Settings = dict[str, Any]
Results = dict[str, Any]

SEEDS = (0, 1, 2)
_HELD_OUT = {"eval.count": 1000, "seed": 100}
_SCORES = ("accuracy", "accuracy_interval", "tokens", "max_context", "statuses")
_PROBE_STEPS = 60
_MARGIN = 1.1  # The clock is uneven, and the control must not be the one that gets less.
_NOTES = Path(__file__).with_name("notes.py")


def _train(source: Any, settings: Settings, folder: Path) -> tuple[Model, float]:
    """The model, and the seconds that its steps took, with sampling and without the first step."""
    unscored = settings | {"eval.count": 1, "data.workers": 0}
    run = cot_jax.train(cot_jax.load_experiment(source, unscored, scale="small"), folder)
    first, *_, last = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return run.model, last["seconds"] - first["seconds"]


def _scores(model: Model, test: Settings) -> Results:
    scores = cot_jax.evaluate(model, test)
    return {key: scores[key] for key in _SCORES}


def teacher(source: Any, test: Settings) -> Results:
    """The share of the same problems whose reference keeps within the budget and the context."""
    experiment = cot_jax.load_experiment(source, test, scale="small")
    config = experiment.config
    examples = (x.solved() for x in unseen(experiment.task, config))
    sizes = [(len(x.trace), longest_context(x.prompt, x.trace)) for x in examples]
    return {
        "accuracy": statistics.fmean(
            tokens <= config.eval.budget and context <= config.model.context
            for tokens, context in sizes
        ),
        "max_context": max(context for _, context in sizes),
    }


def compare(
    start: Model, rl: tuple[Any, Settings], control: tuple[Any, Settings], test: Settings, top: Path
) -> Results:
    """Trains and scores both with each seed, and finds a trace that the first seed mended."""
    _, probed = _train(control[0], control[1] | {"train.steps": _PROBE_STEPS}, top / "probe")
    results: Results = {"start": _scores(start, test), "rl": [], "control": []}
    for seed in SEEDS:
        model, seconds = _train(rl[0], rl[1] | {"seed": seed}, top / f"rl{seed}")
        results["rl"].append({"seconds": seconds} | _scores(model, test))
        if not seed:
            results["example"] = _mended(start, model, test)
        as_long = {"seed": seed, "train.steps": round(_MARGIN * _PROBE_STEPS * seconds / probed)}
        model, seconds = _train(control[0], control[1] | as_long, top / f"control{seed}")
        results["control"].append(as_long | {"seconds": seconds} | _scores(model, test))
    return results


def _mended(start: Model, end: Model, test: Settings) -> Results:
    before, after = (cot_jax.sample(x, settings=test | {"eval.count": 50}) for x in (start, end))
    pairs = [(x, y) for x, y in zip(before, after, strict=True) if y.correct and not x.correct]
    if not pairs:
        return {}
    x, y = min(pairs, key=lambda pair: pair[1].tokens)
    return {"prompt": " ".join(x.prompt), "before": " ".join(x.trace), "after": " ".join(y.trace)}


def countdown(top: Path) -> Results:
    """Beat the teacher. The control learns from the better of two teachers, which skips nothing."""
    given = cot_jax.load_experiment("countdown_rl", scale="small").config.settings()
    test = _HELD_OUT | {key: given[key] for key in ("task.size", "eval.budget", "model.context")}
    test["eval.count"] = 4000  # The gain is small enough to need them.
    control = {"train.init_from": "countdown", "task.size": 4, "task.options": "hasty=0"}
    control |= {"train.curriculum": 0, "train.learning_rate": 1e-3, "train.muon_rate": 1e-3}
    teachers = {
        options: teacher("countdown_pencil", test | {"task.options": options})
        for options in (control["task.options"], given["task.options"])
    }
    start = cot_jax.load_model("countdown")
    compared = compare(start, ("countdown_rl", {}), ("countdown_pencil", control), test, top)
    return {"teachers": teachers} | compared


def notes(top: Path) -> Results:
    """Learn what to keep. The reward is for the answer alone, in a context that is too small."""
    start, _ = _train(_NOTES, {}, top / "start")
    tight = {"model.context": 78, "eval.budget": 256}
    test = _HELD_OUT | tight
    warm: Settings = {"train.init_from": top / "start"}
    warm |= {"train.learning_rate": 1e-3, "train.muon_rate": 1e-3}
    rl = warm | tight | {"rl.group": 8, "rl.problems": 8, "train.steps": 200}
    control = warm | {"train.curriculum": 0}
    teachers = {
        options: teacher(_NOTES, test | {"task.options": options})
        for options in ("needless=0.6", "needless=0")
    }
    return {"teachers": teachers} | compare(start, (_NOTES, rl), (_NOTES, control), test, top)


if __name__ == "__main__":
    cot_jax.tune_process()
    name, folder = sys.argv[1:]
    print(json.dumps({"countdown": countdown, "notes": notes}[name](Path(folder)), indent=1))
