"""Cuts a typed list of numbers into its words."""


def number_words(line: str) -> list[str]:
    """A comma parts numbers only where nothing else does, as `1,500 20` is not three of them."""
    words = line.replace(";", " ").replace(", ", " ").split()
    return words if len(words) != 1 else list(filter(None, words[0].split(",")))
