"""The reader of StableHLO text: the MLIR reader with other tables, and then the lowering."""

from dataclasses import replace

from tfcompkit.formats.foreign import FROM_STABLEHLO
from tfcompkit.formats.mlir import custom
from tfcompkit.formats.mlir.generic import OLD_NAMES, TOO_DEEP, Form, Parsed
from tfcompkit.formats.mlir.reader import Reader
from tfcompkit.formats.stablehlo import arrays, chlo, collectives, control, shardy, syntax, transfers
from tfcompkit.formats.stablehlo.lowering import Lowering
from tfcompkit.formats.stablehlo.ops import op_type, tree_of
from tfcompkit.formats.stablehlo.original import StableHloLineage
from tfcompkit.formats.stablehlo.shapes import TypeReader
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.errors import Source
from tfcompkit.ir.hlo.program import HloProgram
from tfcompkit.ir.op_types import FUNCTION, MODULE, RETURN
from tfcompkit.ir.syntax import A_WORD

# How each op is written, if not as a plain list of clauses, and what it becomes.
SYNTAX = {name: custom.SYNTAX[name] for name in (MODULE, FUNCTION, RETURN, "func.call", "arith.constant")}
SYNTAX |= syntax.SYNTAX | shardy.SYNTAX
RULES = arrays.RULES | control.RULES | chlo.RULES | collectives.RULES | shardy.RULES | transfers.RULES


@without_collection()
def read_stablehlo(source: Source) -> HloProgram:
    reader = StableHloReader(source)
    lineage = StableHloLineage(source)
    try:
        module = tree_of(reader.file())
        program = Lowering(lineage, source, module, RULES).program()
    except RecursionError:
        raise source.error(reader.at, f"regions, types or attributes {TOO_DEEP}") from None
    program.structure.link("definer", "parent")
    lineage.as_read = replace(program)  # without its cache
    return program


class StableHloReader(TypeReader, Reader):
    """It takes the ops and types of any dialect."""

    result_count = 0  # of the op that is being read, going by their names

    def statement(self, block: int) -> None:
        self.result_count = 0
        super().statement(block)

    def result_list(self) -> list[tuple[str, int]]:
        groups = super().result_list()
        self.result_count = sum(count for _, count in groups)
        return groups

    def op_type(self, name: str, at: int) -> str:
        if name.startswith("vhlo."):
            self.refuse(at, f"this is StableHLO in its versioned form, VHLO: expected its plain ops. {FROM_STABLEHLO}")
        return OLD_NAMES.get(name, name)

    def custom(self) -> tuple[Form, list[str]]:
        word = self.need(A_WORD, "an op")
        op = Parsed(self.op_type(custom.SHORT_NAMES.get(word, word), self.at - len(word)))
        name = op_type(op.type)
        if name in SYNTAX or name in RULES:
            SYNTAX.get(name, syntax.plain)(self, op)
        elif "." in name:
            syntax.unknown(self, op, self.result_count)
        else:
            self.refuse(self.at - len(word), f"expected an op such as stablehlo.add, found '{word}'")
        return self.form(op), op.operands
