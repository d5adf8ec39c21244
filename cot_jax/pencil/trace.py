"""The writer through which a solver leaves its trace as a side effect."""

from collections.abc import Callable, Iterable, Sequence
from types import TracebackType

from cot_jax.errors import UserError
from cot_jax.pencil.rule import OpenMarkers, locate
from cot_jax.pencil.vocabulary import CALL, RETURN, SEP, SPECIAL, reserved_in

MAX_TOKENS = 5_000_000
MAX_DEPTH = 200  # Leaves a solver four Python frames for each call within the recursion limit.
_RESERVED = frozenset(SPECIAL)
_TOO_LONG = f"the trace is longer than the limit of {MAX_TOKENS:,} tokens"
_TOO_DEEP = f"calls nest deeper than the limit of {MAX_DEPTH}"


class TraceError(UserError):
    """A trace that is malformed or past a limit."""


class LongTraceError(TraceError):
    """A trace that is past the limit on its length or its depth."""


def words(parts: Iterable[object]) -> list[str]:
    """The parts as text, split into tokens at white space."""
    return " ".join(map(str, parts)).split()


def split_trace(text: str) -> list[str]:
    """The tokens of a trace's text, in which a special token needs no spaces around it."""
    for token in SPECIAL:
        text = text.replace(token, f" {token} ")
    if len(tokens := text.split(None, MAX_TOKENS)) > MAX_TOKENS:
        raise LongTraceError(_TOO_LONG)
    return tokens


class Trace:
    """Collects the tokens that a model should learn to write.

    ```python
    with trace.call() as frame:
        trace.write("a thought, erased when the call returns")
        frame.answer("what the caller gets to see")
    ```
    """

    def __init__(self) -> None:
        self.tokens: list[str] = []
        self._depth = 0
        self._markers = 0  # How many its frames have written.

    def write(self, *parts: object) -> None:
        """Writes each part's `str`, split into tokens at white space."""
        self.extend(words(parts))

    def extend(self, tokens: Iterable[str]) -> None:
        """Writes ready-made tokens, which is quicker than `write`."""
        self.tokens += tokens
        if len(self.tokens) > MAX_TOKENS:
            raise LongTraceError(_TOO_LONG)

    def call(self, again: Callable[[], object] | None = None) -> "Frame":
        """A call, to be opened by `with` and ended by its `answer`.

        `again` makes this same call once more. With it, training on sampled frames may put the
        call off: the frame is then `skipped`, and needs only its answer.
        """
        return Frame(self)

    def finished(self) -> list[str]:
        """The tokens, checked, once the teacher has returned."""
        # Frames pair their own markers, so only a teacher that wrote others needs the slow check.
        if self._depth or len([x for x in self.tokens if x in _RESERVED]) != self._markers:
            check_markers((), self.tokens)
        return self.tokens


class Frame:
    """One call. What is written inside it is erased when it answers."""

    skipped = False

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._level: int | None = None

    def __enter__(self) -> "Frame":
        trace = self._trace
        if trace._depth == MAX_DEPTH:
            raise LongTraceError(_TOO_DEEP)
        trace._depth += 1
        self._level = trace._depth
        trace.tokens.append(CALL)
        trace._markers += 1
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, stack: TracebackType | None
    ) -> None:
        if error is None and self._level is not None:
            raise TraceError(f"a call ends at token {len(self._trace.tokens)} without an answer")

    def answer(self, *parts: object) -> None:
        """Ends the call: the parts take the place of everything written in it."""
        self._replace(words(parts))
        self._trace._depth -= 1
        self._level = None

    def tail_call(self, *parts: object, keep: Iterable[object] = ()) -> None:
        """Replaces everything written in the call by a summary, and carries on from there.

        `keep` goes before the call, where it stays for the caller and need not be copied again.
        """
        self._replace([*words([keep] if isinstance(keep, str) else keep), CALL, *words(parts)])
        self._trace._markers += 1

    def _replace(self, tokens: list[str]) -> None:
        trace = self._trace
        if self._level != trace._depth:
            raise TraceError(
                f"at token {len(trace.tokens)}, an answer is given to a call "
                "that is not the innermost open one"
            )
        trace.extend((SEP, *tokens, RETURN))
        trace._markers += 2


def check_markers(prompt: Sequence[str], trace: Sequence[str]) -> None:
    """Refuses a special token out of place, or markers that do not pair up.

    This is stricter than the decoder, which lets a [RETURN] erase a stray [SEP].
    """
    if complaint := reserved_in(prompt):
        raise TraceError(complaint)
    # The rule runs on a context of the markers alone, so a frame with no stray one is two long.
    opened = OpenMarkers()
    unclosed: list[int] = []
    for index, token in locate(trace, _RESERVED):
        if token in (CALL, SEP):
            (opened.calls if token == CALL else opened.seps).append(len(unclosed))
            unclosed.append(index)
        elif token != RETURN:
            raise TraceError(f"token {index + 1} of the trace is the reserved token {token}")
        elif len(frame := opened.close()) == 2:
            del unclosed[frame.start : frame.stop]
        else:
            raise TraceError(f"the {RETURN} at token {index + 1} has no {CALL} and {SEP} to match")
    if unclosed:
        index = unclosed[-1]
        raise TraceError(f"the {trace[index]} at token {index + 1} is never closed by a {RETURN}")


def check_depth(trace: Sequence[str]) -> None:
    """Holds finished tokens to the limit that `Trace.call` has."""
    depth = 0
    for index, token in locate(trace, (CALL, RETURN)) if trace.count(CALL) > MAX_DEPTH else ():
        depth += 1 if token == CALL else -1
        # A tail call is open for a moment beside the call that it replaces.
        if token == CALL and depth > MAX_DEPTH + (trace[index - 1] == SEP):
            raise LongTraceError(f"at token {index + 1}, {_TOO_DEEP}")
