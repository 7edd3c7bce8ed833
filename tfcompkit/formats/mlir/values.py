"""The names of values: where each is defined, how far it is visible, and whether a use agrees with its type."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfcompkit.formats.scanner.holes import MLIR_CLASSES, mlir_holes
from tfcompkit.formats.scanner.patterns import Language
from tfcompkit.formats.scanner.repeats import Repeats
from tfcompkit.ir.draft import Draft
from tfcompkit.ir.errors import Source
from tfcompkit.ir.structure import CONTROL_NUMBER, Lineage
from tfcompkit.ir.syntax import SPACE, SUFFIX, Cursor, token

VALUE = rf"%{SUFFIX}(?:#\d{{1,9}})?"
A_VALUE = token(VALUE)
A_VALUE_NAME = token("%" + SUFFIX)
RESULT = rf"%{SUFFIX}(?:{SPACE}:{SPACE}\d{{1,9}})?+"
USES = rf"(?:{VALUE}(?:{SPACE},{SPACE}{VALUE})*+)?+"
# Whole lists. A closing mark that is missing leaves its group empty.
OPERAND_LIST = re.compile(rf"{SPACE}(?:(\(){SPACE}({USES}){SPACE}(\))?+)?+", re.ASCII)
RESULT_LIST = re.compile(rf"({RESULT}(?:{SPACE},{SPACE}{RESULT})*+)?+{SPACE}(=)?+", re.ASCII)
# The items of a list that has matched. Its comments are passed over.
BETWEEN = r"(?:[\s,]++|//.*+)*+"
EACH_USE = re.compile(rf"{BETWEEN}(%[\w$.#-]++)", re.ASCII)
EACH_RESULT = re.compile(rf"{BETWEEN}(%[\w$.-]++)(?:{SPACE}:{SPACE}(\d++))?+", re.ASCII)
# Not `l`, for `loc(`. Nor what may end a block, so that the grammar reads each block's last op: `}`, `^`, and `m` for
# `module_terminator`.
MLIR = Language(mlir_holes, MLIR_CLASSES, fresh_starts=b'%"#abcfrst')


class ForwardUse(NamedTuple):
    """A use above the value's definition. `place` is in the draft's uses, and `op_offset` in the text."""

    name: str
    type: int
    place: int
    op_offset: int


class ValueReader(Cursor):
    def __init__(self, source: Source) -> None:
        self.lineage = Lineage(source)
        super().__init__(source, self.lineage.aliases)
        self.draft = Draft(self.lineage)
        self.repeats = Repeats(source.text, MLIR, self.draft)
        self.names = self.repeats.names
        self.is_repeatable = True  # what the op that is being read means depends on its own text alone
        self.forward_uses: list[ForwardUse] = []

    def use(self) -> str:
        return self.need(A_VALUE, "a value such as %0")

    def uses(self) -> list[str]:
        """`%a, %b#1`, or nothing."""
        mark = self.peek()
        if mark not in ("%", ":"):
            self.is_repeatable = False  # it might have had operands if the next line started with a value
        return self.separated(self.use) if mark == "%" else []

    def operand_list(self) -> list[str]:
        """`(%a, %b#1)`"""
        found = self.match(OPERAND_LIST)
        opener, uses, closer = found.groups()
        if not opener:
            self.fail("'('")
        if not closer:
            self.fail("a value such as %0" if not uses or self.accept(",") else "',' or ')'")
        return EACH_USE.findall(uses)

    def result_list(self) -> list[tuple[str, int]]:
        """`%a:2, %b =`, as each name with its count."""
        results, equals = self.match(RESULT_LIST).groups()
        if not results or not equals:
            if not results or self.accept(","):
                self.fail("a name such as %0")
            self.fail("the number of results" if self.accept(":") else "'=' after the names of the results")
        return [(name, int(count or 1)) for name, count in EACH_RESULT.findall(results)]

    def match(self, pattern: re.Pattern[str]) -> re.Match[str]:
        """Read on with a pattern whose parts are all optional."""
        found = pattern.match(self.text, self.at)
        assert found
        self.at = found.end()
        return found

    def bind(self, name: str, first_value: int, count: int, at: int) -> None:
        if not self.names.define(name, first_value, count):
            self.refuse(at, f"{name} is already defined: expected a new name")

    def value_named(self, name: str) -> int:
        """-1 if there is none. `%a` alone means `%a#0`."""
        stem, _, number = name.partition("#")
        is_padded = number.startswith("0") and number != "0"
        return -1 if is_padded else self.names.get(stem, int(number or 0))

    def resolve(self, names: Sequence[str], types: Sequence[int], op_offset: int) -> list[int]:
        """The operands of the op that is added next. Those beyond its types are control inputs."""
        if len(types) > len(names):
            self.refuse(op_offset, f"this op has {len(names)} operands: expected {len(types)}, as its type says")
        values = []
        for place, name in enumerate(names):
            expected = types[place] if place < len(types) else CONTROL_NUMBER
            value = self.find(name, expected, op_offset)
            if value < 0:
                self.forward_uses.append(ForwardUse(name, expected, len(self.draft.uses) + place, op_offset))
            values.append(value)
        return values

    def find(self, name: str, expected: int, op_offset: int) -> int:
        """The value with this name, or -1."""
        value = self.value_named(name)
        if value < 0:
            stem = name.partition("#")[0]
            if stem in self.names:
                self.refuse_use(name, op_offset, f"{stem} has no such result: expected a smaller number after '#'")
        elif self.draft.value_type[value] != expected:
            problem = f"{name} has the type {self.draft.type_of(value)}: expected {self.lineage.value_types[expected]}"
            self.refuse_use(name, op_offset, f"{problem}, as this op says")
        return value

    def resolve_forward_uses(self, outer_uses: int, isolated: bool) -> None:
        """Settle a region's open uses. A use may precede its definition in the text if a branch orders them rightly."""
        pending = self.forward_uses[outer_uses:]
        del self.forward_uses[outer_uses:]
        for use in pending:
            value = self.find(use.name, use.type, use.op_offset)
            if value >= 0:
                self.draft.uses[use.place] = value
            elif isolated:
                problem = f"{use.name} is not defined: expected a value from this function, above this op"
                self.refuse_use(use.name, use.op_offset, problem)
            else:
                self.forward_uses.append(use)

    def refuse_use(self, name: str, op_offset: int, message: str) -> None:
        self.at = op_offset
        if self.peek() == "%":
            self.result_list()
        uses = (found for found in A_VALUE.finditer(self.text, self.at) if found[1] == name)
        self.refuse(next((found.start(1) for found in uses), op_offset), message)
