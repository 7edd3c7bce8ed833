"""An analysis, stage by stage. Each stage is read from what the kernel itself recorded."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tfcompkit.explain.why import counted, report
from tfcompkit.ir.arrays import Flags, Ints
from tfcompkit.ir.views import Op

TABLE_ROWS = 40


class Stage(NamedTuple):
    """The state after one op: what happened in `text`, and the analysis's own bookkeeping in `table`."""

    op: Op
    text: str
    table: list[dict[str, str]]

    def __repr__(self) -> str:
        lines = ["; ".join(f"{key}: {value or '-'}" for key, value in entry.items()) for entry in self.table]
        return report(self.text, lines, len(lines))


class Stages:
    """The stages in order. Each is worked out when it is asked for."""

    def __init__(
        self, ops: Ints, stage: Callable[[int], Stage], marks: Callable[[int], Mapping[str, Flags]] = lambda _: {}
    ) -> None:
        self.rows = ops  # of the op at each stage
        self.marks = marks  # those of the final result's marks that stand otherwise at a stage
        self._stage = stage

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, number: int) -> Stage:
        return self._stage(range(len(self))[number])

    def __iter__(self) -> Iterator[Stage]:
        return map(self._stage, range(len(self)))

    def __repr__(self) -> str:
        return report(counted(len(self), "stage"), [self[n].text for n in range(min(len(self), 20))], len(self))
