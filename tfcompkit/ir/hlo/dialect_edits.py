"""What `Rewriter` needs to know of HLO."""

from collections.abc import Mapping, Sequence
from typing import Any

from tfcompkit.ir.arrays import Ints
from tfcompkit.ir.dialect_edits import DialectEdits, Operands
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import options, wellformed
from tfcompkit.ir.hlo.edits import about, callees_above, check_new_name, check_settable, described
from tfcompkit.ir.hlo.inference import misfit
from tfcompkit.ir.hlo.rewrite import Rewrite
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.program import Program
from tfcompkit.ir.verify import check_definitions
from tfcompkit.ir.views import Op


class HloEdits(DialectEdits):
    """No shape changes by itself, so an instruction that is changed must still fit the one that it has."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.structure = program.structure
        self._rewrite = Rewrite(program)
        self.draft = self._rewrite.draft
        self._texts: dict[int, Mapping[str, str]] = {}  # by row
        self._changed: list[Op] = []

    def _shape(self, value: int) -> Shape:
        return hlo.lineage_of(self.program).shapes[self.draft.value_type[value]]

    def node_around(self, op: int) -> int | None:
        return op if hlo.is_instruction(self.program)[op] else None

    def can_replace(self, old: int, new: int) -> bool:
        return self._shape(old).fits(self._shape(new))

    def check_operands(self, op: int, operands: Operands) -> None:
        view = Op(self.program, op)
        if hlo.is_instruction(self.program)[op]:
            with about(view.name):
                wellformed.check_operand_count(hlo.opcode(self.program, op), len(operands))
            self._changed.append(view)
            return
        old = [value.index for value in view.operands]
        if len(old) != 1 or len(operands) != 1 or not self.can_replace(old[0], operands[0][1]):
            raise InputError(f"{view} cannot take these: expected a computation to keep one root, of the same shape")

    def set_attributes(self, op: int, changes: Mapping[str, Any]) -> None:
        view = Op(self.program, op)
        check_settable(changes)
        texts = options.merged(self._texts.get(op, hlo.texts(self.program, op)), changes)
        callees = None
        if hlo.is_instruction(self.program)[op]:
            with about(view.name):
                callees = callees_above(self.program, op, hlo.opcode(self.program, op), texts)
            self._changed.append(view)
        self._texts[op] = texts
        self._rewrite.set_texts(op, texts, callees)

    def add(
        self, op_type: str, operands: Operands, given: dict[str, Any], name: str | None, anchor: int, is_below: bool
    ) -> tuple[int, int, Sequence[int]]:
        opcode = options.known_opcode(op_type)
        if name is not None:
            check_new_name(self._rewrite, name)
        if opcode == "parameter":
            raise InputError("a parameter changes what a computation takes: expected it to be added by with_op")
        with about(name or opcode):
            shapes = [self._shape(value) for _, value in operands]
            shape, texts, callees = described(self.program, anchor, opcode, shapes, given)
        first = len(self.draft.value_type)
        stem = name or f"{opcode}.{first}"
        op = self._rewrite.add(stem, opcode, [], shape, texts, at=anchor, below=is_below, callees=callees)
        return op, op, range(first, len(self.draft.value_type))

    def built(self, erased: Ints) -> Program:
        if (~hlo.is_instruction(self.program)[erased]).any():
            raise InputError("a computation cannot be erased: expected instructions. prune removes what is not called")
        self._rewrite.remove(*erased.tolist())
        return self._rewrite.finish()

    def verified(self, program: Program) -> Program:
        check_definitions(program)
        for op in (program[op] for op in self._changed if op in program):
            site = hlo.site(program, op.index)
            with about(op.name):
                wellformed.check(site)
            if fault := misfit(site):
                raise InputError(f"{op}: {fault}")
        return program
