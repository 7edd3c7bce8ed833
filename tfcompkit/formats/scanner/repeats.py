"""What a reader calls: `take` before each op, `learn` after one that it had to read, and `taken` at the end."""

from array import array
from collections.abc import Sequence

from tfcompkit.formats.scanner.filling import Run, Taken
from tfcompkit.formats.scanner.models import UNNAMED, Layout, Model, layout_of
from tfcompkit.formats.scanner.names import Names
from tfcompkit.formats.scanner.patterns import ALONE, Language, Lines
from tfcompkit.formats.scanner.rule import ROOM, Tables, repeat_lines
from tfcompkit.ir.arrays import filled
from tfcompkit.ir.draft import Draft


class Repeats:
    """Repeated lines get their operands and results at once. Their rows stay blank until `Taken.fill`."""

    def __init__(self, text: str, language: Language, draft: Draft) -> None:
        self.lines = lines = Lines(text, language)
        self.names = names = Names(lines)
        self.draft = draft
        self.models: list[Model] = []
        self.layouts: list[Layout] = []
        self.runs: list[Run] = []
        self._learnt: list[int] = []  # the patterns that have a model
        self._start = lines.start.data
        self._lo = lines.lo.data
        self._hi = lines.hi.data
        self._tables = Tables(
            pattern=lines.pattern.data,
            first_hole=lines.first_hole.data,
            word=lines.word.data,
            result=lines.result.data,
            latest=filled(len(lines.start)).data,
            earlier=array("i"),
            bounds=array("i", [0]),
            slots=array("i"),
            value=names.value,
            size=names.count,
            scope=names.scope,
            is_open=names.is_open,
            value_type=draft.value_type,
            model=filled(len(lines.start)).data,
            new_uses=array("i", [0]) * ROOM,
            new_types=array("i", [0]) * ROOM,
        )
        self._kernel = repeat_lines.compiled_for(self._tables, 0, 0, 0) if lines.is_large else repeat_lines.python

    def take(self, at: int, block: int) -> int:
        """Add the ops of the lines from here on that have a model, and return where they end."""
        tables = self._tables
        line = self.lines.line_at(at)
        while tables.latest[tables.pattern[line]] >= 0:
            end, uses, values = self._kernel(tables, line, self.names.current, self.names.floor)
            if end == line:
                break
            self.names.words.read_to(tables.first_hole[line])
            self._add(line, end, block, tables.new_uses[:uses], tables.new_types[:values])
            line = end
            at = self._start[line]
        return at

    def copy(self, run: Run, uses: Sequence[int], types: Sequence[int], line: int, block: int) -> Run:
        """Take the lines from this one on as a run was taken that used only its own values, counted from its first."""
        self._tables.model[line : line + run.length] = self._tables.model[run.line : run.line + run.length]
        first_value = len(self.draft.value_type)
        self._add(line, line + run.length, block, [first_value + use for use in uses], types)
        return self.runs[-1]

    def _add(self, line: int, end: int, block: int, uses: Sequence[int], types: Sequence[int]) -> None:
        draft = self.draft
        self.runs.append(Run(line, end - line, block, draft.size, len(draft.uses), len(draft.value_type)))
        draft.reserve(end - line, uses, types)
        self.names.words.skip_to(self._tables.first_hole[end])

    # Models.

    def recurs(self, start: int, following: int) -> bool:
        """Whether an op is all of its line, up to the next token, and other lines have its pattern."""
        line = self.lines.line_at(start)
        is_shared = self._tables.pattern[line] != ALONE and self._start[line + 1] == following
        return is_shared and self.lines.text[start:following].isascii()

    def learn(self, start: int, model: Model) -> bool:
        """Keep a model for the pattern of a line that `recurs`, and say whether that could be done."""
        tables = self._tables
        line = self.lines.line_at(start)
        layout = layout_of(model, self.lines.holes(line))
        if layout is None:
            return False
        hole_of_name = [*layout.names, UNNAMED]
        for slots in (model.operands, model.results):
            for name, *rest in slots:
                tables.slots.extend((hole_of_name[name], *rest))
            tables.bounds.append(len(tables.slots))
        pattern = tables.pattern[line]
        tables.earlier.append(tables.latest[pattern])
        tables.latest[pattern] = len(self.models)
        self.models.append(model)
        self.layouts.append(layout)
        self._learnt.append(pattern)
        return True

    def forget(self) -> None:
        while self._learnt:
            self._tables.latest[self._learnt.pop()] = -1

    # The lines that have been taken.

    def models_of(self, run: Run) -> Sequence[int]:
        return self._tables.model[run.line : run.line + run.length]

    def value_named(self, line: int, hole: int) -> int:
        """The line's scope must still be open."""
        return self.names.value[self._tables.word[self._tables.first_hole[line] + hole]]

    def attribute(self, line: int, key: str) -> str | None:
        model = self._tables.model[line]
        field = self.layouts[model].attributes.get(key)
        if field is None:
            return self.draft.lineage.attributes[self.models[model].attributes].texts.get(key)
        base = self._tables.first_hole[line]
        lo = self._lo[base + field.first_hole] - field.before
        return self.lines.text[lo : self._hi[base + field.last_hole] + field.after]

    def taken(self) -> Taken:
        return Taken(self.lines, self.runs, self.models, self.layouts, self._tables)
