"""Tokens that carry their own spacing, as a language model's do. All others are words."""

from collections.abc import Iterable


class Text(str):
    """A stretch of a user's text. It is never a marker, whatever it spells."""


class Piece(Text):
    """One of a language model's tokens, which is known by its id."""

    id: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Piece) and self.id == other.id

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self.id


def spaced(token: str) -> str:
    """A token as it follows another."""
    return token if isinstance(token, Text) else f" {token}"


def joined(tokens: Iterable[str]) -> str:
    """The tokens as one text."""
    return "".join(map(spaced, tokens)).removeprefix(" ")
