"""The table of marks."""

import csv
import io
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfcompkit.ir.errors import printable

LONGEST_NOTE = 200


class Row(NamedTuple):
    """`marks` lacks a puzzle that could not be judged, which is not the same as a wrong answer."""

    file: str
    marks: dict[str, float]
    notes: list[str]


class Table(NamedTuple):
    worth: Mapping[str, float]
    rows: list[Row]

    def total(self, row: Row) -> float | None:
        return sum(row.marks.values()) if len(row.marks) == len(self.worth) else None

    def to_dict(self) -> dict[str, Any]:
        return {"points": self.worth, "files": [row._asdict() | {"total": self.total(row)} for row in self.rows]}

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_ALL)
        writer.writerow(["file", *map(_inert, self.worth), "total", "out of", "notes"])
        for row in self.rows:
            numbers = [*map(row.marks.get, self.worth), self.total(row), sum(self.worth.values())]
            notes = " | ".join(note[:LONGEST_NOTE] for note in row.notes)
            writer.writerow([_inert(row.file), *("" if n is None else f"{n:g}" for n in numbers), _inert(notes)])
        return text.getvalue()


def _inert(text: str) -> str:
    """One line that a spreadsheet does not take for a formula."""
    line = printable(" ".join(text.splitlines()))
    return f"'{line}" if line.lstrip().startswith(("=", "+", "-", "@")) else line
