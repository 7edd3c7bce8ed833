"""What a reader calls: `take` before each op, `learn` after one that it had to read, and `fill` at the end."""

from array import array

from tfcompkit.formats.scanner.filling import Run, Taken
from tfcompkit.formats.scanner.models import UNNAMED, Layout, Model, layout_of
from tfcompkit.formats.scanner.names import Names
from tfcompkit.formats.scanner.patterns import ALONE, Language, Lines
from tfcompkit.formats.scanner.rule import ROOM, Tables, repeat_lines
from tfcompkit.ir.draft import Draft
from tfcompkit.ir.kernel import filled


class Repeats:
    """Repeated lines get their operands and results at once. Their rows stay blank until `fill`."""

    def __init__(self, text: str, language: Language, draft: Draft) -> None:
        self.lines = lines = Lines(text, language)
        self.names = names = Names(lines)
        self.draft = draft
        self.models: list[Model] = []
        self.layouts: list[Layout] = []
        self._runs: list[Run] = []
        self._new_uses = array("i", [0]) * ROOM
        self._new_types = array("i", [0]) * ROOM
        self._earlier = array("i")
        self._bounds = array("i", [0])
        self._slots = array("i")
        self._kernel = lines.chosen(repeat_lines)
        self._tables = Tables(
            pattern=lines.pattern.data,
            first_hole=lines.first_hole.data,
            word=lines.word.data,
            latest=filled(len(lines.start)).data,
            earlier=self._earlier,
            bounds=self._bounds,
            slots=self._slots,
            value=names.value,
            size=names.count,
            scope=names.scope,
            is_open=names.is_open,
            value_type=draft.value_type,
            model=filled(len(lines.start)).data,
            new_uses=self._new_uses,
            new_types=self._new_types,
        )

    def take(self, at: int, block: int) -> int:
        """Add the ops of the lines from here on that have a model, and return where they end."""
        tables = self._tables
        draft = self.draft
        line = self.lines.line_at(at)
        while tables.latest[tables.pattern[line]] >= 0:
            end, uses, values = self._kernel(tables, line, self.names.current, self.names.floor)
            if end == line:
                break
            self._runs.append(Run(line, end - line, block, draft.size, len(draft.uses), len(draft.value_type)))
            draft.reserve(end - line, self._new_uses[:uses], self._new_types[:values])
            self.names.words.skip(tables.first_hole[line], tables.first_hole[end])
            line = end
            at = self.lines.start.item(line)
        return at

    def recurs(self, start: int, following: int) -> bool:
        """Whether an op is all of its line, up to the next token, and other lines have its pattern."""
        line = self.lines.line_at(start)
        is_shared = self._tables.pattern[line] != ALONE and self.lines.start.item(line + 1) == following
        return is_shared and self.lines.text[start:following].isascii()

    def learn(self, start: int, model: Model) -> None:
        """Keep a model for the pattern of a line that `recurs`."""
        line = self.lines.line_at(start)
        layout = layout_of(model, self.lines.holes(line), self.lines.text)
        if layout is None:
            return
        hole_of_name = [*layout.names, UNNAMED]
        for slots in (model.operands, model.results):
            for name, result, value_type, size in slots:
                self._slots.extend((hole_of_name[name], result, value_type, size))
            self._bounds.append(len(self._slots))
        pattern = self._tables.pattern[line]
        self._earlier.append(self._tables.latest[pattern])
        self._tables.latest[pattern] = len(self.models)
        self.models.append(model)
        self.layouts.append(layout)

    def taken(self) -> Taken:
        return Taken(self.lines, self._runs, self.models, self.layouts, self._tables)
