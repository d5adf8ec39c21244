"""Results as aligned text and as CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

from cot_jax.errors import excerpt

Row = Mapping[str, Any]


def text_table(rows: Sequence[Row]) -> str:
    """Columns in the order they first occur, with a header."""
    columns = _columns(rows)
    cells = [
        columns,
        *([excerpt(_text(row.get(name, "")), 60) for name in columns] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def csv_table(rows: Sequence[Row]) -> str:
    """The same for a spreadsheet, which must not take any text for a formula."""
    stream = io.StringIO()
    writer = csv.DictWriter(stream, _columns(rows))
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return stream.getvalue()


def score_table(scores: Mapping[str, Any]) -> str:
    """What `evaluate` returns: a line for each size, and one for all if there are several."""
    tasks = scores.get("by_task", {"": scores})
    rows = [
        ({"task": name} if name else {}) | _score_row(size, group)
        for name, own in tasks.items()
        for size, group in own["by_size"].items()
    ]
    if len(rows) > 1:
        rows.append(({"task": "all"} if "by_task" in scores else {}) | _score_row("all", scores))
    return text_table(rows)


def _score_row(size: str, scores: Mapping[str, Any]) -> dict[str, Any]:
    count, distinct, statuses = scores["count"], scores["distinct"], scores["statuses"]
    row = {"size": size, "count": count if distinct == count else f"{count} ({distinct} distinct)"}
    if not scores["in_range"]:
        return row | {"accuracy (95%)": "out of range"}
    low, high = scores["accuracy_interval"]
    row["accuracy (95%)"] = f"{scores['accuracy']:.1%} ({100 * low:.1f}-{100 * high:.1f})"
    if (samples := sum(statuses.values()) // count) > 1:
        row[f"pass@{samples}"] = _share(scores["pass_at_k"])
    return row | {
        "majority": _share(scores["majority_baseline"]),
        "exact": _share(scores["exact_trace"]),
        "trace rate": _share(scores["trace_rate"]),
        "tokens": round(scores["tokens"]),
        "context": scores["max_context"],
        **{name: f"{mean:.4g}" for name, mean in scores.get("measures", {}).items()},
        "statuses": ", ".join(f"{n} {status}" for status, n in statuses.items() if n),
    }


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _inert(value: Any) -> Any:
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value
