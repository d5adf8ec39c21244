"""The paper's comparisons: from a named sweep's raw results to its table, and on to its figure."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cot_jax.reports.comparisons import figures, rows
from cot_jax.reports.tables import Row


class Comparison(NamedTuple):
    """A figure shows nothing that its table does not hold."""

    table: Callable[[Sequence[Row]], list[Row]]
    figure: Callable[[Sequence[Row]], bytes]
    has_all_sizes: bool = False  # Whether each run is one model for many sizes.


COMPARISONS = {
    "table": Comparison(rows.accuracy, figures.accuracy, has_all_sizes=True),
    "accuracy": Comparison(rows.accuracy, figures.accuracy),
    "time_budget": Comparison(rows.time_budget, figures.time_budget),
    "convergence": Comparison(rows.convergence, figures.convergence),
    "context": Comparison(rows.context, figures.context),
}
