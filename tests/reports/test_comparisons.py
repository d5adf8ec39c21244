"""The tables of the paper's comparisons, from made-up results."""

import pytest

from cot_jax.errors import UserError
from cot_jax.evaluation.attempt import STATUSES
from cot_jax.reports.comparisons import COMPARISONS, rows


def point(size, accuracy, seconds=1.0, series="pencil", seed=0, count=100, overflow=0, curve=()):
    shares = dict.fromkeys(("accuracy", "majority_baseline", "trace_rate", "exact_trace"), accuracy)
    statuses = dict.fromkeys(STATUSES, 0) | {"done": count - overflow, "context_overflow": overflow}
    costs = ("step", "tokens", "attention_flops", "flops", "seconds", "loss", "trace_rate")
    return {
        "task": "qbf",
        "mode": series,
        "series": series,
        "size": str(size),
        "seed": seed,
        "scores": {"count": count, "statuses": statuses, **shares},
        "scored": [
            {**dict.fromkeys(costs, step), "accuracy": share, "seconds_per_problem": seconds}
            for step, share in enumerate([*curve, accuracy], 1)
        ],
        "erased": [3, 1, 2],
        "unerased": [10, 90 + seed, 20],
    }


def test_seeds_pool_their_problems_and_sizes_are_in_order():
    points = [point(10, 0.5, overflow=9), point(9, 1.0), point(10, 0.9, seed=1, count=300)]
    nine, ten = rows.accuracy(points)
    assert (nine["size"], nine["accuracy_low"]) == ("9", pytest.approx(0.963, abs=5e-4))
    assert (ten["seeds"], ten["count"], ten["accuracy"], ten["context_overflow"]) == (
        2,
        400,
        0.8,
        9,
    )


def test_a_budget_buys_the_largest_size_that_is_both_quick_and_right_enough():
    points = [
        point(3, 0.9, 1),
        point(4, 0.95, 2),
        point(5, 0.94, 3),
        point(9, 1, 9),
        point(10, 1, 8),
    ]
    points += [point(6, 1, 0.1, "direct"), point(7, 1, 0.5, "cot")]
    found = [(row["series"], row["largest_solved"]) for row in rows.time_budget(points)]
    assert found == [("cot", "7"), *(("pencil", size) for size in ("", "4", "4", "10", "10"))]


def test_a_run_that_skipped_decoding_has_no_time():
    skipped = point(3, 1)
    del skipped["scored"][-1]["seconds_per_problem"]
    with pytest.raises(UserError, match="skip_verified"):
        rows.time_budget([skipped])


def test_only_the_first_of_the_best_scores_is_marked():
    table = rows.convergence([point(3, 0.9, curve=[0.2, 1.0, 0.8, 1.0])])
    assert [row["step"] for row in table if row["first_best"]] == [2]


def test_context_takes_the_longest_and_the_median_over_all_seeds():
    [row] = rows.context([point(3, 1), point(3, 1, seed=1)])
    assert [row[key] for key in ("count", "longest_unerased", "median_erased")] == [6, 91, 2]


@pytest.mark.parametrize("name", COMPARISONS)
def test_a_figure_copes_with_one_unsolved_point_and_a_dollar_in_its_name(name):
    table, figure, _ = COMPARISONS[name]
    assert figure(table([point(3, 0.0, series=r"cot, $\nonsense$")])).startswith(b"\x89PNG")
