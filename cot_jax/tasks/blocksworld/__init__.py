"""Blocksworld: plans in the domain of four operators."""
