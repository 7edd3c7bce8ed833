"""Ops of which nothing is known, such as misspelt ones. Every answer that rests on one says so."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from tfcompkit.explain.why import Hazard, Why, listed
from tfcompkit.ir.arrays import Flags, where
from tfcompkit.ir.errors import did_you_mean
from tfcompkit.ir.facts import is_built_in, op_table
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.views import Op

MOST_HINTS = 20  # finding the nearest name compares it with every known one


@per_program
def unknown_ops(program: Program) -> Flags:
    """Those whose type is neither TensorFlow's nor declared, and whose effects the user has not given."""
    structure, facts = program.structure, program.facts
    if program.dialect == "hlo":  # its reader refuses an unknown opcode, but StableHLO's keeps an unknown op
        return hlo.is_opaque(program)
    types = [name for name in structure.lineage.op_types if not is_built_in(name) and name not in facts.by_type]
    flags = structure.is_a(*types)
    for op_id, changes in facts.by_op.items():
        if "effects" in changes and (op := structure.row_of_id[op_id]) >= 0:
            flags[op] = False
    return flags


def _type_of(op: Op) -> str:
    return hlo.target(op.program, op.index) if op.program.dialect == "hlo" else op.type


@cache
def _nearest(op_type: str) -> str:
    dialect, _, name = op_type.partition(".")
    names = [known.partition(".")[2] for known in op_table() if known.startswith(f"{dialect}.")]
    return did_you_mean(name, names) or did_you_mean(op_type, op_table())


def unknown_op_warnings(program: Program, assumption: str, among: Flags | bool = True) -> list[Hazard]:
    """One for each unknown type. `assumption` says what the analysis made of such an op."""
    by_type: dict[str, list[Op]] = {}
    for row in where(unknown_ops(program) & among).tolist():
        op = Op(program, row)
        by_type.setdefault(_type_of(op), []).append(op)
    warnings = []
    for number, (op_type, ops) in enumerate(by_type.items()):
        hint = _nearest(op_type) if number < MOST_HINTS and program.dialect == "tf" else ""
        message = f"nothing is known of {op_type}, the type of {listed(ops, 3)}, so {assumption}.{hint}"
        warnings.append(Hazard("unknown_op", ops[0], message))
    return warnings


def qualified(why: Why, also: Iterable[Op]) -> Why:
    """Add to an explanation that it rests on an unknown op, if it names one or there is one in `also`."""
    for op in [*why.path, *(step.op for step in why.steps), *also]:
        if isinstance(op, Op) and unknown_ops(op.program)[op.index]:
            hint = _nearest(op.type) if op.program.dialect == "tf" else ""
            caveat = f"This rests on {op}, and nothing is known of its type, {_type_of(op)}.{hint}"
            return replace(why, summary=f"{why.summary} {caveat}")
    return why
