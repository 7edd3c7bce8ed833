"""The one error that bad input raises, and the source text that it points into."""

import difflib
import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property

EXCERPT_WIDTH = 100
CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Replace the characters that a terminal would obey rather than show."""
    return CONTROL_CHARACTERS.sub(lambda found: " " if found[0] in "\t\r" else "\ufffd", text)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known words, or nothing if none is close."""
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spellings, n=3, cutoff=0.7)
    return f" Did you mean {' or '.join(spellings[name] for name in close)}?" if close else ""


def one_of(value: object, choices: Iterable[object], what: str) -> None:
    """Refuse a value that is not among the choices."""
    if value not in (options := list(choices)):
        hint = did_you_mean(str(value), map(str, options))
        raise InputError(f"{value!r} is not {what}: expected one of {', '.join(map(repr, options))}.{hint}")


class InputError(ValueError):
    """A file, a text or an argument that cannot be used.

    `message` says what was expected. Where the fault has a place, `file`, `line` and `column` give it (counting from
    1) and `text` is the offending line; otherwise they are None.

    >>> import tfcompkit as tk
    >>> try: tk.load("func.func @f( {")
    ... except tk.InputError as error: print(error.file, error.line, error.column)
    <text> 1 15
    """

    def __init__(
        self,
        message: str,
        file: str | None = None,
        line: int | None = None,
        column: int | None = None,
        text: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.file = file
        self.line = line
        self.column = column
        self.text = text

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line, self.column) if part is not None)
        lines = [f"{place}: {self.message}" if place else self.message]
        if self.text and self.column:
            start = max(0, self.column - 1 - EXCERPT_WIDTH // 2) if self.column > EXCERPT_WIDTH - 20 else 0
            lines += ["  " + self.text[start : start + EXCERPT_WIDTH], "  " + " " * (self.column - 1 - start) + "^"]
        return printable("\n".join(lines))

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback through our frames, which would bury the message."""
        return [f"InputError: {self}"]


class Source:
    """The text that a program was read from."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    def line_of(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)

    def hint_of_a_cut(self, offset: int) -> str:
        """To add to a message about the last of several lines, if that line is neither ended nor closes a block."""
        is_on_last_line = 0 <= self.text.rfind("\n") < offset < len(self.text)
        return ". The text ends on this line. Is it cut off?" if is_on_last_line and self.text[-1] != "}" else ""

    def error(self, offset: int, message: str) -> InputError:
        start = self.text.rfind("\n", 0, offset) + 1
        end = self.text.find("\n", offset)
        text = self.text[start : end if end >= 0 else None].rstrip("\r")
        return InputError(message, self.name, self.text.count("\n", 0, start) + 1, offset - start + 1, text)
