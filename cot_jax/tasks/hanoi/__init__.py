"""The Towers of Hanoi, from any legal start."""
