"""Finding ops by any words: their name, type, attributes, operands, resources or line."""

from itertools import islice

import numpy as np

from tfcompkit.ir import queries
from tfcompkit.ir.arrays import where
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.views import Op
from tfcompkit.systems.effects.resources import accesses_of
from tfcompkit.view.hlo import labels
from tfcompkit.view.scene import key_of

MOST_HITS = 30
IN_FULL_UP_TO = 5_000  # in a larger program, only names, types and attributes are searched


def _about(op: Op) -> str:
    if op.program.dialect == "hlo":
        accesses = [labels.label(op).detail or op.type.partition(".")[2]]
    else:
        accesses = [repr(access) for access in accesses_of(op.program, op.index)[:3]]
    if op.function and op.structure.is_a(FUNCTION).sum() > 1:
        accesses.append(f"in {op.function}")
    return ", ".join(accesses)


def _surroundings(op: Op) -> str:
    """Its resources, the names of its attributes, and the arguments that it takes."""
    arguments = [value.name for value in op.operands[:20] if value.op is None]
    about = _about(op).replace("writes", "writes updates")
    return " ".join([about, *queries.attribute_texts(op.program, op.index), *arguments])


@per_program
def _index(program: Program) -> list[tuple[int, str, str]]:
    """Each op's row, its name, and the other words that find it."""
    structure = program.structure
    lineage = structure.lineage
    ops = where(program.graph.is_node | structure.is_a(FUNCTION))
    longest = 200 if program.dialect == "hlo" else 80
    texts = [" ".join(text[:longest] for text in entry.texts.values()) for entry in lineage.attributes]
    columns = np.stack([ops, structure.ops.id[ops], structure.ops.type[ops], program.attribute_sets[ops]])
    entries = []
    for op, op_id, type_number, attributes in columns.T.tolist():
        words = lineage.op_types[type_number]
        if words != FUNCTION:
            words += f" {texts[attributes]}"
        if len(ops) <= IN_FULL_UP_TO:
            words += f" {_surroundings(Op(program, op))}"
        entries.append((op, lineage.names[op_id].lower(), words.lower()))
    return entries


def search(program: Program, text: str) -> list[dict[str, str]]:
    """Whatever `program[text]` finds comes first, then ops with every word in their name, then the rest."""
    words = text.lower().split()
    entries = _index(program)
    exact = [program[text.strip()].index] if text.strip() in program else []
    named = (op for op, name, _ in entries if all(word in name for word in words))
    others = (op for op, name, more in entries if all(word in name or word in more for word in words))
    hits = list(dict.fromkeys([*exact, *islice(named, MOST_HITS), *islice(others, MOST_HITS)]))[:MOST_HITS]
    return [
        {"key": key_of(op), "name": op.name, "about": _about(op) or op.type}
        for op in (Op(program, hit) for hit in hits)
    ]
