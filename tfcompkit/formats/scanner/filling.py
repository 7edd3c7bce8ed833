"""From models to the rows of the lines that repeat them, a column at a time."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfcompkit.formats.scanner.models import UNNAMED, Field, Layout, Model
from tfcompkit.formats.scanner.patterns import Lines
from tfcompkit.formats.scanner.rule import SLOT, Tables
from tfcompkit.ir.arrays import Ints, filled, ints, spanned, where
from tfcompkit.ir.draft import Draft
from tfcompkit.ir.structure import Lineage


class Run(NamedTuple):
    """Lines that were taken together, and where in the draft they start."""

    line: int
    length: int
    block: int
    row: int
    use: int
    value: int


class Taken:
    """All lines that were taken. Per line: its number in the text, its `row` and its `model`."""

    def __init__(
        self, lines: Lines, runs: Sequence[Run], models: Sequence[Model], layouts: Sequence[Layout], tables: Tables
    ) -> None:
        self.lines = lines
        self.models = models
        self.layouts = layouts
        first_line, self._lengths, blocks, rows, uses, values = _columns(runs, len(Run._fields))
        self.line = spanned(first_line, self._lengths)
        self.row = spanned(rows, self._lengths)
        self.block = np.repeat(blocks, self._lengths)
        self.model = ints(tables.model).take(self.line)
        self.first_hole = lines.first_hole.take(self.line)
        self._slots = ints(tables.slots).reshape(-1, SLOT)
        bounds = ints(tables.bounds) // SLOT
        self._first_result = bounds[1::2].take(self.model)
        self.operands = self._ranges(uses, np.diff(bounds)[::2])
        self.results = self._ranges(values, np.diff(bounds)[1::2])

    def _ranges(self, starts: Ints, sizes: Ints) -> tuple[Ints, Ints]:
        """Within a run, each line's range follows that of the line above. `sizes` are per model."""
        sizes = sizes.take(self.model)
        lo = np.cumsum(sizes, dtype=np.int32) - sizes
        lo += np.repeat(starts - lo[np.cumsum(self._lengths) - self._lengths], self._lengths)
        return lo, lo + sizes

    def fill(self, draft: Draft, attributes: Ints, location: Ints, offset: Ints) -> None:
        draft.fill(
            self.row,
            type=ints([model.type for model in self.models]).take(self.model),
            waits=ints([model.waits for model in self.models]).take(self.model),
            block=self.block,
            operand_lo=self.operands[0],
            operand_hi=self.operands[1],
            result_lo=self.results[0],
            result_hi=self.results[1],
            attributes=attributes,
            location=location,
            offset=offset,
        )

    def attributes(self, lineage: Lineage) -> Ints:
        """The attribute sets. A line's is its model's, with its own text for those attributes that have holes."""
        sets = ints([model.attributes for model in self.models]).take(self.model)
        varied, bounds, lo, hi = self._spans([layout.attributes.values() for layout in self.layouts])
        numbers, texts = self.lines.texts(lo, hi)
        filling = self.lines.numbered_lists(numbers, bounds[:-1], bounds[1:])
        model_and_filling = self.model[varied].astype(np.int64) << 32 | filling
        _, firsts, variant = np.unique(model_and_filling, return_index=True, return_inverse=True)
        made = list[int]()
        models, starts = np.unique(self.model[varied[firsts]], return_index=True)
        for model, group in zip(models.tolist(), np.split(bounds[firsts], starts[1:])):
            keys = enumerate(self.layouts[model].attributes)
            columns = {key: [*map(texts.__getitem__, numbers[group + place].tolist())] for place, key in keys}
            made += lineage.attributes.add_variants(self.models[model].attributes, columns, len(group))
        sets[varied] = ints(made)[variant]
        return sets

    def locations(self, lineage: Lineage) -> tuple[Ints, dict[str, int]]:
        """The locations, and for each text of one that has holes, the offset at which it first stands."""
        locations = ints([model.location for model in self.models]).take(self.model)
        varied, _, lo, hi = self._spans([layout.location for layout in self.layouts])
        numbers, texts = self.lines.texts(lo, hi)
        locations[varied] = ints(lineage.locations.add_all(texts))[numbers]
        return locations, dict(zip(texts, lo[np.unique(numbers, return_index=True)[1]].tolist()))

    def _spans(self, fields: Sequence[Collection[Field]]) -> tuple[Ints, Ints, Ints, Ints]:
        """From fields per model: the lines that have any, the bounds of each one's spans, and their starts and ends."""
        sizes = ints([len(own) for own in fields])
        varied = where(sizes.take(self.model) > 0)
        model = self.model[varied]
        which = spanned((np.cumsum(sizes) - sizes)[model], sizes[model])
        every_field = [field for own in fields for field in own]
        first, before, last, after = _columns(every_field, len(Field._fields))[:, which]
        base = np.repeat(self.first_hole[varied], sizes[model])
        bounds = ints(np.append(0, np.cumsum(sizes[model])))
        return varied, bounds, self.lines.lo[base + first] - before, self.lines.hi[base + last] + after

    def value_names(self, names: list[str]) -> "ValueNames":
        """The names that the grammar read, and those of these lines. The values of `%a:2` are `%a#0` and `%a#1`."""
        lo, hi = self.results
        hole, _, result, size = self._slots.take(spanned(self._first_result, hi - lo), axis=0).T
        is_named = hole != UNNAMED
        values = spanned(lo, hi - lo)[is_named]
        holes = (np.repeat(self.first_hole, hi - lo) + hole)[is_named]
        found = ValueNames(names, self.lines.text, filled(len(names), 0), filled(len(names), 0))
        found.lo[values] = self.lines.lo.take(holes)
        found.hi[values] = self.lines.hi.take(holes)
        in_group = (size != 1)[is_named]
        for value, number in zip(values[in_group].tolist(), result[is_named][in_group].tolist()):
            names[value] = f"{found[value]}#{number}"
        return found


@dataclass(eq=False)
class ValueNames:
    """Per value: the name that is `given`, or else a span of the text."""

    given: list[str]
    text: str
    lo: Ints
    hi: Ints

    def __getitem__(self, value: int) -> str:
        return self.given[value] or self.text[self.lo[value] : self.hi[value]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    @cached_property
    def _all(self) -> list[str]:
        return [name or self.text[lo:hi] for name, lo, hi in zip(self.given, self.lo.data, self.hi.data)]


def _columns(rows: Sequence[Sequence[int]], width: int) -> Ints:
    return ints([cell for row in rows for cell in row]).reshape(-1, width).T
