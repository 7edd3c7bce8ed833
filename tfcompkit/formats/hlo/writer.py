"""The writer of HLO text."""

from collections.abc import Iterable, Mapping

from tfcompkit.formats.hlo import overlay
from tfcompkit.formats.mlir.writer import Line
from tfcompkit.ir import queries
from tfcompkit.ir.arrays import row
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import layouts
from tfcompkit.ir.hlo.lineage import IS_ENTRY, NAME, TABLES
from tfcompkit.ir.hlo.shapes import ELEMENT
from tfcompkit.ir.hlo.text import one_line
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.program import Program

INSIDE = {"parameter": "number", "constant": "literal"}  # the attribute that stands between the parentheses
KEYWORDS = ("ROOT", "ENTRY", "HloModule", "true", "false", "inf", "nan", "maximal", "replicated", "manual", "unknown")


def to_hlo(program: Program) -> str:
    """The program as HLO text that XLA reads; a group as one module after another.

    The landmark and changed facts become a frontend attribute of the module.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder("half")
    >>> print(tk.to_hlo(b.build(b.send(b.parameter("f32[4]", name="x"), channel=1))), end="")
    HloModule half
    <BLANKLINE>
    ENTRY main {
      x = f32[4] parameter(0)
      send_fresh = token[] after-all()
      send_start = (f32[4], u32[], token[]) send(x, send_fresh), channel_id=1
      ROOT send = token[] send-done(send_start), channel_id=1
    }
    """
    program = overlay.embedded(queries.checked(program, "hlo"), _readable_name)
    return "".join(line.text + "\n" for line in listing(program))


@queries.per_program
def _names_in_use(program: Program) -> set[str]:
    return {hlo.written_name(program, op) for op in range(len(program.structure))}


def _readable_name(program: Program, op: int) -> str:
    """XLA refuses an instruction that is named like a type, such as `token`."""
    name = hlo.written_name(program, op)
    if ELEMENT.fullmatch(name) and hlo.is_instruction(program)[op]:
        while name in _names_in_use(program):
            name += "_"
    return name


def _name(program: Program, op: int) -> str:
    """XLA reads a keyword as a name if it has a sign in front."""
    name = _readable_name(program, op)
    is_word = name[0].isalpha() or name[0] == "_"
    return name if is_word and name not in KEYWORDS and not ELEMENT.fullmatch(name) else f"%{name}"


def _attributes(texts: Mapping[str, str], *left_out: str) -> str:
    return "".join(f", {key}={text}" for key, text in texts.items() if key not in left_out)


def first_line(program: Program, op: int, metadata: bool = False) -> str:
    if program.structure.type_of(op) == FUNCTION:
        keyword = "ENTRY " if IS_ENTRY in hlo.texts(program, op) else ""
        return f"{keyword}{_name(program, op)} {{"
    if hlo.is_instruction(program)[op]:
        return _instruction(program, op, metadata)
    return first_line(program, hlo.operands(program, op)[0]) if hlo.is_return(program, op) else _header(program, op)


def _instruction(program: Program, op: int, metadata: bool) -> str:
    def names(ops: Iterable[int]) -> str:
        return ", ".join(_name(program, other) for other in ops)

    opcode = hlo.opcode(program, op)
    texts = dict(hlo.texts(program, op))
    inside = texts.pop(INSIDE[opcode]) if opcode in INSIDE else names(hlo.operands(program, op))
    line = f"{_name(program, op)} = {hlo.shape(program, op).text} {opcode}({inside})"
    line += _attributes(texts) if metadata else one_line(_attributes(texts, "metadata"))
    if predecessors := names(hlo.predecessors(program, op)):
        line += f", control-predecessors={{{predecessors}}}"
    return f"ROOT {line}" if hlo.is_root(program, op) else line


def _header(program: Program, module: int) -> str:
    """An edit may have outdated the entry's layouts. XLA would refuse those, and can do without them."""
    entries = [entry for entry in hlo.entries(program) if program.structure.parent[entry] == module]
    outdated = "" if entries and layouts.declared(program, entries[0]) else layouts.KEY
    return f"HloModule {_name(program, module)}" + _attributes(hlo.texts(program, module), NAME, TABLES, outdated)


def listing(program: Program, metadata: bool = True) -> list[Line]:
    structure = program.structure
    lines: list[Line] = []
    for module in structure.parent[hlo.entries(program)].tolist():
        if lines:
            lines.append(Line("", -1))
        lines.append(Line(_header(program, module), -1))
        if metadata and (tables := hlo.texts(program, module).get(TABLES)):
            lines += [Line(text, -1) for text in ("", *tables.split("\n"))]
        for computation in row(structure.children, module).tolist():
            lines += [Line("", -1), Line(first_line(program, computation), computation)]
            lines += [Line("  " + first_line(program, op, metadata), op) for op in hlo.members(program, computation)]
            lines.append(Line("}" + _attributes(hlo.texts(program, computation), NAME, IS_ENTRY), -1))
    return lines
