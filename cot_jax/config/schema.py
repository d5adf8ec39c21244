"""Every setting of a run. The defaults are the paper's model and optimiser."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cot_jax.config.fields import setting, walk
from cot_jax.config.sizes import parse_sizes
from cot_jax.errors import UserError, require_type, unknown

MODES = ("pencil", "cot", "direct")
SCALES = ("small", "paper")
_MOST_STEPS = 2**31 - 1  # A device counts them in 32 bits.


@dataclass(frozen=True)
class TaskConfig:
    """Which problems a model learns."""

    name: str = setting("qbf", "The task, or a mixture such as sat+qbf.")
    size: str = setting(
        "3",
        "Problem size: 3, a range such as 3-10, or a grid such as 4x3. A mixture may have 4+3-10.",
    )
    mix: float = setting(
        0.0,
        "Another name for the option other_shapes of sat, and two_digits of arithmetic.",
        most=1,
    )
    traces: str = setting("", "A JSONL file of finished traces, to learn in place of a task.")
    options: str = setting("", "Values of the task's own options: NAME=VALUE,NAME=VALUE.")
    weights: str = setting("", "How often each task of a mixture is trained on, as in 3+1.")
    extra_sizes: str = setting("", "Sizes whose tokens the model has, but does not train on.")


@dataclass(frozen=True)
class ModelConfig:
    """The transformer's architecture."""

    pretrained: str = setting(
        "", "A Llama-family model to start from: its name on the Hugging Face hub, or a folder."
    )
    layers: int = setting(6, "Transformer layers.", least=1, most=1024)
    width: int = setting(384, "Width of the residual stream.", least=2, most=1 << 24)
    heads: int = setting(6, "Query heads.", least=1, most=4096)
    kv_heads: int = setting(0, "Key and value heads; 0 is one for each query head.", most=4096)
    mlp_width: int = setting(0, "Hidden width of the MLP; 0 is four times the width.", most=1 << 26)
    activation: str = setting("gelu", "The MLP's activation.", choices=("gelu", "relu2", "swiglu"))
    norm: str = setting("layer", "LayerNorm or RMSNorm.", choices=("layer", "rms"))
    norm_epsilon: float = setting(1e-5, "What a norm adds to the variance.")
    qk_norm: bool = setting(False, "Normalise queries and keys.")
    conv: int = setting(0, "Earlier tokens that a convolution mixes into attention.", most=15)
    rope_base: float = setting(10000.0, "Base of the rotary position embedding.", least=1)
    rope_stretch: float = setting(1.0, "Llama 3's factor on long wavelengths.", least=1)
    tied: bool = setting(True, "Read logits out with the embeddings.")
    context: int = setting(2048, "The longest context, in tokens.", least=4, most=1 << 20)
    precision: str = setting(
        "auto",
        "Type of the matmuls; auto is float32 on a CPU and bfloat16 elsewhere.",
        choices=("auto", "float32", "bfloat16"),
    )

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def key_heads(self) -> int:
        return self.kv_heads or self.heads


@dataclass(frozen=True)
class DataConfig:
    """How traces become batches."""

    batch: int = setting(32, "Rows in one step, over all devices.", least=1, most=1 << 20)
    row: int = setting(0, "Nodes in a row, a multiple of 128; 0 fits it to the task.", most=1 << 22)
    lanes: int = setting(
        0, "Independent streams in a batch, shared among hosts; 0 is up to 8.", most=1 << 20
    )
    block: int = setting(0, "Steps whose rows are made and shuffled together; 0 fits the task.")
    nodes_per_trace: int = setting(
        0, "Nodes to learn of a longer trace, as a sample of its frames; 0 keeps traces whole."
    )
    variants: int = setting(
        1, "Problems made of each one drawn, by renaming and reordering.", least=1, most=64
    )
    workers: int = setting(
        1, "Data processes on each host; 0 makes data in a thread.", most=1024, may_change=True
    )
    accept_changes: bool = setting(
        False, "Resume although the file of traces, or your own task, has changed.", may_change=True
    )


@dataclass(frozen=True)
class TrainConfig:
    """The optimiser and its schedule."""

    init_from: str = setting("", "A model whose weights and architecture the run starts from.")
    steps: int = setting(20000, "Optimiser steps.", least=1, most=_MOST_STEPS)
    tokens: int = setting(0, "Target tokens to fit the steps to, unless they are given; 0 is off.")
    curriculum: float = setting(
        0.0, "First share of the steps, over which the sizes join one by one.", most=1
    )
    optimizer: str = setting(
        "adamw", "With muon, Muon trains the layers' matrices.", choices=("adamw", "muon")
    )
    learning_rate: float = setting(1e-3, "AdamW's peak learning rate.")
    muon_rate: float = setting(0.01, "Muon's peak learning rate.")
    warmup: int = setting(100, "Steps over which the rates rise to their peak.", most=_MOST_STEPS)
    decay: float = setting(1.0, "Last share of the steps, over which the rates fall.", most=1)
    final_rate: float = setting(0.1, "Share of the peak that the rates fall to.", most=1)
    weight_decay: float = setting(0.1, "Weight decay on matrices.")
    clip: float = setting(1.0, "Largest gradient norm; 0 does not clip.")
    stress: str = setting("", "Tokens, with spaces between, that count more in the gradient.")
    stress_weight: float = setting(8.0, "How many times a stressed token counts.")
    tune: str = setting(
        "full",
        "What trains in a pretrained model: the markers' rows, those and adapters, or all.",
        choices=("markers", "lora", "full"),
    )
    lora_rank: int = setting(16, "The adapters' rank.", least=1, most=4096)
    marker_rate: float = setting(0.01, "Peak learning rate of a pretrained model's marker rows.")
    accumulation: int = setting(
        1, "Parts that a batch is computed in.", least=1, most=1 << 20, may_change=True
    )
    remat: bool = setting(False, "Recompute each layer in the backward pass.", may_change=True)
    log_every: int = setting(20, "Steps between lines of metrics.jsonl.", least=1, may_change=True)


@dataclass(frozen=True)
class RlConfig:
    """Reinforcement learning: the model of --train.init_from learns from its own samples."""

    group: int = setting(0, "Samples of each problem; 0 learns from the teacher.", most=1 << 16)
    problems: int = setting(16, "Problems in one step.", least=1, most=1 << 16)
    budget: int = setting(
        0, "Tokens a sample may write; 0 is --eval.budget, or else four contexts.", most=200_000
    )
    token_cost: float = setting(0.0, "Reward that a sample loses by writing the whole budget.")
    context_cost: float = setting(0.0, "Reward that a sample loses by filling the whole context.")


@dataclass(frozen=True)
class MeshConfig:
    """How the devices share the work. Those that fsdp and tensor leave over split the batch."""

    platform: str = setting(
        "auto",
        "The kind of device to insist on.",
        choices=("auto", "cpu", "gpu", "tpu"),
        may_change=True,
    )
    fsdp: int = setting(1, "Devices that share one copy of the weights.", least=1, may_change=True)
    tensor: int = setting(1, "Devices that split the heads and the MLP.", least=1, may_change=True)
    hosts: int = setting(1, "Processes that share the run.", least=1, may_change=True)
    host: int = setting(0, "This process's number, with --mesh.coordinator.", may_change=True)
    coordinator: str = setting(
        "", "ADDRESS:PORT of process 0. A TPU slice or Slurm needs none.", may_change=True
    )


@dataclass(frozen=True)
class CheckpointConfig:
    """When a run saves itself."""

    every: int = setting(1000, "Steps between checkpoints.", least=1, may_change=True)
    keep: int = setting(3, "Checkpoints to keep.", least=2, may_change=True)


@dataclass(frozen=True)
class EvalConfig:
    """How a model is decoded and scored."""

    count: int = setting(
        200, "Problems to score, over all sizes.", least=1, most=10**6, may_change=True
    )
    samples: int = setting(1, "Attempts at each problem.", least=1, most=1 << 16, may_change=True)
    every: int = setting(
        0, "Steps between scores during training; 0 is at the end.", may_change=True
    )
    budget: int = setting(
        0,
        "Tokens a model may write; 0 is 256 more than twice the reference, or the task's bound.",
        most=1 << 30,
        may_change=True,
    )
    temperature: float = setting(0.0, "Sampling temperature; 0 is greedy.", may_change=True)
    top_k: int = setting(0, "Sample among this many likeliest tokens; 0 is all.", may_change=True)
    skip_verified: bool = setting(
        False,
        "Decode only from the first token that one parallel pass finds wrong.",
        may_change=True,
    )


@dataclass(frozen=True)
class ExperimentalConfig:
    """Tuning knobs, which a later release may change or remove."""

    attention: str = setting(
        "auto",
        "The attention back end.",
        choices=("auto", "portable", "pallas", "triton", "dense"),
        may_change=True,
    )
    slots: int = setting(
        0, "Problems decoded at once on a device; 0 suits it.", most=1 << 16, may_change=True
    )
    chunk: int = setting(
        0, "Tokens a slot feeds in a step; 0 suits the device.", most=64, may_change=True
    )


@dataclass(frozen=True)
class Config:
    """A whole run. It cannot be built with settings that contradict each other."""

    mode: str = setting("pencil", "Erase thoughts, keep them, or write none.", choices=MODES)
    seed: int = setting(0, "Seeds the weights, the data and sampling.", most=2**32 - 1)
    profile: bool = setting(False, "Write a JAX profiler trace of a few steps.", may_change=True)
    task: TaskConfig = TaskConfig()
    model: ModelConfig = ModelConfig()
    data: DataConfig = DataConfig()
    train: TrainConfig = TrainConfig()
    rl: RlConfig = RlConfig()
    mesh: MeshConfig = MeshConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    eval: EvalConfig = EvalConfig()
    experimental: ExperimentalConfig = ExperimentalConfig()

    def __post_init__(self) -> None:
        for name, value, spec in walk(self):
            spec.check(name, value)
        for sizes in self.task.size.split("+"):
            parse_sizes(sizes)
        model, data = self.model, self.data
        for name, value, divisor, reason in (
            ("model.width", model.width, 2 * model.heads, "twice --model.heads"),
            ("model.heads", model.heads, model.key_heads, "--model.kv_heads"),
            ("data.row", data.row, 128, "attention's block size"),
            ("data.batch", data.batch, data.lanes or 1, "--data.lanes"),
        ):
            require_multiple(name, value, divisor, reason)
        parts = "--train.accumulation"
        require_multiple("data.batch", data.batch, self.train.accumulation, parts, parts)
        if self.train.tune != "full" and not model.pretrained:
            raise UserError(f"--train.tune={self.train.tune} needs a --model.pretrained")
        if self.train.tune != "full" and self.train.init_from:
            raise UserError("--train.init_from trains every weight; drop --train.tune")
        if self.rl.group == 1:
            raise UserError("--rl.group must be 0, or at least 2: samples are held against others")

    def settings(self) -> dict[str, Any]:
        """Every value, by its flag's name."""
        return {name: value for name, value, _ in walk(self)}

    def replace(self, settings: Mapping[str, Any]) -> "Config":
        """A copy with other values, given by flag name: `{"train.steps": 500}`."""
        top: dict[str, Any] = {}
        require_type("settings", settings, Mapping, 'a dict such as {"train.steps": 500}')
        for name, value in settings.items():
            if name not in SPECS:
                raise unknown("setting", str(name), SPECS)
            value = SPECS[name].convert(value)
            section, _, field = name.partition(".")
            if field:
                current = top.get(section, getattr(self, section))
                value = dataclasses.replace(current, **{field: value})
            top[section] = value
        return dataclasses.replace(self, **top)


def require_multiple(name: str, value: int, divisor: int, reason: str, free: str = "") -> None:
    """Refuses a setting that does not divide, and offers the next value that does.

    `free` is what else can be changed, for a resumed run, which cannot take that value.
    """
    if value % divisor:
        raise UserError(
            f"--{name}={value} must be a multiple of {divisor} ({reason}); "
            f"try --{name}={value + -value % divisor}"
            + (f" in a new run, or change {free}" if free else "")
        )


SPECS = {name: spec for name, _, spec in walk(Config())}
