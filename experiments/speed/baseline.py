"""What a researcher would use today: a `transformers` model of the same size, in PyTorch."""

import contextlib
import functools
import itertools
import random
import statistics
from collections.abc import Callable
from typing import Any

import torch
import transformers

from cot_jax.pencil.vocabulary import MARKERS
from cot_jax.sharding.allocator import keep_freed_memory

from . import workload
from .workload import Plan, Problem, Turns

_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_BATCHES = (16, 32, 64, 128, 256) if _DEVICE == "cuda" else (1, 2, 4, 8)
_IGNORED = -100

Batch = list[tuple[list[int], int]]


def new_model(plan: Plan, size: int) -> Any:
    """GPT-NeoX has our rotary positions, LayerNorm and GELU; SDPA is its fused attention."""
    keep_freed_memory()  # Our trainer does this too.
    chosen = workload.experiment(plan, size)
    ours = chosen.config.model
    config = transformers.GPTNeoXConfig.from_dict(
        {
            "vocab_size": len(chosen.vocabulary),
            "hidden_size": ours.width,
            "num_hidden_layers": ours.layers,
            "num_attention_heads": ours.heads,
            "intermediate_size": ours.mlp_width or 4 * ours.width,
            "rotary_pct": 1.0,
            "use_parallel_residual": False,
            "attention_bias": False,
            "tie_word_embeddings": True,
        }
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")
    return model.to(_DEVICE)


def training(plan: Plan, size: int) -> Turns:
    """Target tokens a second, at the best batch size.

    A few dozen sequences hold too few targets for a steady figure. So the clock gives the rate of
    padded tokens, and all the problems' batches give the share of those that are targets.
    """
    model = new_model(plan, size).train()
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.99), fused=True)
    pool = [s for problem in workload.problems(plan, size, 32) for s in workload.sequences(problem)]
    random.Random(0).shuffle(pool)

    def step(batch: Batch) -> int:
        longest = max(len(tokens) for tokens, _ in batch)
        ids = torch.zeros(len(batch), longest, dtype=torch.long)
        labels = torch.full_like(ids, _IGNORED)
        for row, (tokens, targets) in enumerate(batch):
            ids[row, : len(tokens)] = torch.tensor(tokens)
            labels[row, len(tokens) - targets : len(tokens)] = torch.tensor(tokens[-targets:])
        # Padding follows the tokens, so causal attention needs no mask and stays fused.
        fast = torch.autocast("cuda", torch.bfloat16) if _DEVICE == "cuda" else None
        with fast or contextlib.nullcontext():
            loss = model(ids.to(_DEVICE), labels=labels.to(_DEVICE), use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        return ids.numel()

    def timer(count: int) -> Callable[[float], list[float]]:
        batches = [pool[first : first + count] for first in range(0, len(pool), count)]
        padded = sum(len(batch) * max(len(tokens) for tokens, _ in batch) for batch in batches)
        share, stream = sum(targets for _, targets in pool) / padded, itertools.cycle(batches)
        step(next(stream))
        return functools.partial(workload.rates, lambda: share * step(next(stream)), least=3)

    timers = {count: timer(count) for count in _BATCHES}
    best = max(timers, key=lambda count: statistics.median(timers[count](plan.seconds / 8)))
    rates: list[float] = []
    while True:
        rates += timers[best](plan.seconds / workload.TURNS)
        yield {
            "tokens_per_second": statistics.median(rates),
            "batch": best,
            "parameters": model.num_parameters(),
            "platform": _DEVICE.replace("cuda", "gpu"),
            "threads": torch.get_num_threads(),
            "peak_host_bytes": workload.peak_host_bytes(),
        }


def decoding(plan: Plan) -> dict[str, Any]:
    """Generated tokens a second, with a cropped cache and with none, forced along a trace."""
    model = new_model(plan, plan.decode_size).eval()
    model = model.bfloat16() if _DEVICE == "cuda" else model
    problem = workload.typical_problem(plan)
    seen = [list(context) for context, _ in workload.contexts(problem)]
    cached_logits(model, Problem(problem.prompt, problem.trace[:20]))
    # Without a cache, steps are independent, so an even sample of them gives the rate.
    sample = seen[:: max(1, len(seen) // 64)]
    cached = workload.timed(functools.partial(cached_logits, model, problem))
    uncached = workload.timed(lambda: [last_logits(model, context) for context in sample])
    return {
        "cached_tokens_per_second": len(seen) / cached,
        "uncached_tokens_per_second": len(sample) / uncached,
        "peak_host_bytes": workload.peak_host_bytes(),
    }


@torch.inference_mode()
def last_logits(model: Any, tokens: list[int], cache: Any = None) -> torch.Tensor:
    """The logits after the last token, on the host, where a decoder would choose from them."""
    ids = torch.tensor([tokens], device=_DEVICE)
    output = model(ids, past_key_values=cache, use_cache=cache is not None, logits_to_keep=1)
    return output.logits[0, -1].cpu()


def cached_logits(model: Any, problem: Problem) -> list[torch.Tensor]:
    """The logits at each step of a trace, from a cache that is cropped at each reduction."""
    cache, logits, before, last = transformers.DynamicCache(), [], list[int](), None
    for context, token in workload.contexts(problem):
        if last == MARKERS.ret:
            same = (old == new for old, new in zip(before, context[:-1], strict=False))
            cache.crop(len(list(itertools.takewhile(bool, same))) - len(before))
        logits.append(last_logits(model, context[cache.get_seq_length() :], cache))
        before, last = list(context) if token == MARKERS.ret else before, token
    return logits
