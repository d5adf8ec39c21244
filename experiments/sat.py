"""Satisfiability: `sat_pencil`, `sat_cot` and `sat_direct`."""

SETTINGS = {
    # At 3 variables the count of distinct clauses gives the verdict away. A convolution that
    # reaches back over a whole clause lets a small model keep its place as it copies a formula.
    "small": {"task.name": "sat", "task.size": "4", "model.conv": 15},
    # Most contexts at 10 variables outgrow the paper's 2,048 tokens.
    "paper": {"task.name": "sat", "task.size": "10", "model.context": 3584, "data.row": 8192},
}
