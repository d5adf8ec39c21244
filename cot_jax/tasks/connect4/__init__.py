"""Connect Four endgames, by Monte Carlo tree search."""
