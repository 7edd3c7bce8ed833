"""Tables as text."""

import re
from collections.abc import Sequence

from tfcompkit.ir.views import Op


def aligned(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """The titles and then a line for each row. A column with nothing in it is left out."""
    columns = [column for column in zip(titles, *rows) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    return ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in zip(*columns)]


def short_line(op: Op) -> str:
    """Its line of Python, without the folder."""
    return re.split(r"[/\\]", op.python_line or "")[-1]
