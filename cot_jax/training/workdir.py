"""A run's folder: where its files are, who may write to it, and which config may resume it."""

import contextlib
import dataclasses
import fcntl
import hashlib
import importlib.metadata
import json
import os
import platform
import re
from collections.abc import Iterator
from typing import Any

from etils import epath

from cot_jax.config import stored
from cot_jax.config.schema import SPECS
from cot_jax.data.digests import KINDS, changes_since
from cot_jax.errors import UserError, excerpt
from cot_jax.models.export import load_export
from cot_jax.pencil.trace import split_trace
from cot_jax.training.experiment import Experiment

COMMIT_FILE = "commit_success.txt"
"""What Orbax writes last in a step's folder."""

_NUMBER = int | float
_FITTED = ("data.row", "data.lanes", "data.block", "rl.budget")
_MAY_GROW = ("train.steps", "model.context", "data.row", "data.block")
_VERSIONED = ("cot-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy")


class Workdir:
    """The paths of one run."""

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = stored.locate(path)
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.scores = self.path / "eval.json"
        self.curves = self.path / "curves.png"
        self.checkpoints = self.path / "checkpoints"
        self.model = self.path / "model"

    def record(self) -> dict[str, Any] | None:
        """The content of config.json, if a run has started here."""
        if not self.config.exists():
            return None
        record = stored.check_version(stored.read_json(self.config), self.config)
        record = stored.check_keys(
            {"own_parts": [], "data": {}} | record,  # Version 1 has neither.
            self.config,
            config=dict,
            chosen=[str],
            own_parts=[str],
            data=dict,
            **dict.fromkeys(("experiment", "scale", "vocabulary_sha256"), str),
        )
        for kind in KINDS.keys() & record["data"].keys():
            stored.check_keys(record["data"][kind], self.config, **KINDS[kind])
        return record

    def read_scores(self) -> dict[str, Any]:
        """The content of eval.json."""
        optional = ("majority_baseline", "exact_trace", "trace_rate", "max_context")
        kinds = dict.fromkeys(optional, _NUMBER | None)
        scores = stored.read_json(
            self.scores, count=int, accuracy=_NUMBER, accuracy_interval=[_NUMBER], **kinds
        )
        if len(scores["accuracy_interval"]) != 2:
            raise UserError(f"{self.scores} is damaged: its 'accuracy_interval' is not two numbers")
        return dict.fromkeys(optional) | scores

    def lines(self) -> list[dict[str, Any]]:
        """The objects in metrics.jsonl, without a last one that a kill cut short."""
        data = self.metrics.read_bytes() if self.metrics.exists() else b""
        numbered = enumerate(data.split(b"\n")[:-1], 1)
        return [self._line(number, line) for number, line in numbered if line.strip()]

    def _line(self, number: int, data: bytes) -> dict[str, Any]:
        with contextlib.suppress(ValueError, RecursionError):
            line = json.loads(data)
            has_step = isinstance(line, dict) and "step" in line
            if has_step and all(isinstance(value, _NUMBER) for value in line.values()):
                return line
        raise UserError(
            f"{self.metrics} is damaged: line {number} is not a JSON object of numbers with a "
            "step; mend or remove that line"
        )

    def has_checkpoint(self) -> bool:
        """Whether a step has been saved here."""
        return bool(self.saved_steps())

    def saved_steps(self) -> list[int]:
        """The steps whose saves came to an end, newest first."""
        steps = [
            path for path in self.checkpoint_folders() if re.fullmatch("[1-9][0-9]*", path.name)
        ]
        if stored.in_bucket(self.path):  # Elsewhere, a folder is given its name last.
            steps = [path for path in steps if (path / COMMIT_FILE).exists()]
        return sorted((int(path.name) for path in steps), reverse=True)

    def checkpoint_folders(self) -> list[epath.Path]:
        """Everything in `checkpoints/`."""
        try:
            return list(self.checkpoints.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            return []

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Creates the folder and keeps other local runs out. The lock dies with its process."""
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            if stored.is_local(self.path):
                lock = stack.enter_context(open(self.path / ".lock", "w"))
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise UserError(f"another run is using {self.path}") from None
            yield

    def write_record(self, experiment: Experiment) -> None:
        """Writes config.json."""
        config: dict[str, Any] = {}
        for name, value in experiment.config.settings().items():
            section, _, field = name.rpartition(".")
            (config.setdefault(section, {}) if section else config)[field] = value
        versions = {name: importlib.metadata.version(name) for name in _VERSIONED}
        record = {
            "format_version": stored.FORMAT_VERSION,
            "experiment": experiment.name,
            "scale": experiment.scale,
            "config": config,
            "chosen": sorted(experiment.chosen),
            "own_parts": _own_parts(experiment),
            "vocabulary_sha256": _digest(experiment),
            "data": experiment.digests,
            "versions": {"python": platform.python_version(), **versions},
        }
        stored.write_json(self.config, record)

    def settings(self) -> dict[str, Any]:
        """The stored config by flag name, or nothing. Fields newer than the run have defaults."""
        if (record := self.record()) is None:
            return {}
        config, found = record["config"], {}
        for name, spec in SPECS.items():
            section, _, field = name.rpartition(".")
            fields = config.get(section, {}) if section else config
            stored.check_keys({section: fields}, self.config, **{section: dict})
            found[name] = spec.convert(fields.get(field, spec.default))
        kinds = {name: type(spec.default) for name, spec in SPECS.items()}
        return stored.check_keys(found, self.config, **kinds)

    def resumed(self, experiment: Experiment) -> Experiment:
        """The experiment as it continues this run, if there is one. Refuses one that differs.

        A setting that the user chose neither then nor now keeps its stored value, so a run outlives
        a change of defaults.
        """
        record, saved = self.record(), self.has_checkpoint()
        if not (record and saved):
            results = [self.model, self.scores] + [self.metrics] * (not record)
            if found := [p.name for p in results + [self.checkpoints] * saved if p.exists()]:
                raise UserError(
                    f"{self.path} has no run to resume, and a new one would overwrite its "
                    f"{found[0]}; use a new --workdir"
                )
            return experiment
        was, now = self.settings(), experiment.config.settings()
        chosen = experiment.chosen.union(record["chosen"])
        binding = [name for name, spec in SPECS.items() if not spec.may_change]
        kept = [n for n in binding if n not in chosen or (n in _FITTED and not now[n])]
        changes = [
            f"--{name} was {was[name]}, is {now[name]}"
            for name in binding
            if name not in kept and was[name] != now[name]
            if not (name in _MAY_GROW and now[name] > was[name])
        ]
        if record["scale"] != experiment.scale:
            changes.insert(0, f"--scale was {record['scale']}, is {experiment.scale}")
        for part in sorted({*record["own_parts"]} ^ {*_own_parts(experiment)}):
            whose = ("your own", "the stock one")[:: -1 if part in _own_parts(experiment) else 1]
            changes.append(f"the {part} was {whose[0]}, is {whose[1]}")
        if changes:
            raise UserError(
                f"{self.path} holds a different run ({'; '.join(changes)}); "
                "restore those settings or use a new --workdir"
            )
        experiment = self._with_own_model(experiment.with_defaults({n: was[n] for n in kept}))
        return self._with_same_data(record, experiment)

    def data_changes(self, experiment: Experiment) -> list[str]:
        """How an experiment's data differs from the run's, as far as the run has a record of it."""
        was = (self.record() or {}).get("data", {})
        return changes_since(was, experiment.digests, experiment.blocks()) if was else []

    def _with_same_data(self, record: dict[str, Any], experiment: Experiment) -> Experiment:
        """Refuses other data unless it is accepted. The run keeps tokens that the task has lost."""
        changes, learnt = self.data_changes(experiment), record["vocabulary_sha256"]
        if learnt != _digest(experiment) and (self.model / "model.json").exists():
            start = load_export(self.model, experiment.parts.network)
            experiment = dataclasses.replace(experiment, start=start)
            if learnt == _digest(experiment) and not record["data"]:
                changes.append("the task has fewer tokens")
        if learnt != _digest(experiment):
            way_on = f"start from its weights with --train.init_from={self.path} in a new --workdir"
            glued = [x for x in experiment.vocabulary.tokens if len(split_trace(x)) > 1]
            if glued and record["format_version"] == 1:
                raise UserError(
                    f"{self.path} has learnt {excerpt(glued[0], 40)!r} as one word, but a marker "
                    f"needs no spaces around it; {way_on}"
                )
            changes.append("the task's vocabulary has changed")
        elif changes and not experiment.config.data.accept_changes:
            way_on = "go on with the new data with --data.accept_changes"
        else:
            return experiment
        raise UserError(
            f"{self.path} has learnt other data ({'; '.join(changes)}); restore that, or {way_on}"
        )

    def _with_own_model(self, experiment: Experiment) -> Experiment:
        """Loading the run's model checks a user's network. It also has the tokens of a warm start,
        whose first model may since have gone or changed."""
        network, warm = experiment.parts.network, experiment.config.train.init_from
        if not ((network or warm) and (self.model / "model.json").exists()):
            return experiment.warmed()
        export = load_export(self.model, network)
        return dataclasses.replace(experiment, start=export) if warm else experiment


def _own_parts(experiment: Experiment) -> list[str]:
    return [name for name in experiment.parts.given() if name != "task"]


def _digest(experiment: Experiment) -> str:
    return hashlib.sha256(" ".join(experiment.vocabulary.tokens).encode()).hexdigest()
