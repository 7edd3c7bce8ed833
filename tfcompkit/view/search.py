"""Finding ops by any words: their name, type, attributes, operands, resources or line."""

from itertools import islice

from tfcompkit.ir import queries
from tfcompkit.ir.kernel import where
from tfcompkit.ir.op_types import FUNCTION, SCAFFOLDING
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
    return ", ".join([*accesses, *[f"in {op.function}"] * bool(op.function and op.structure.is_a(FUNCTION).sum() > 1)])


@per_program
def _index(program: Program) -> list[tuple[int, str, str]]:
    structure, lineage = program.structure, program.structure.lineage
    ops = where(~structure.is_a(*SCAFFOLDING) | structure.is_a(FUNCTION))
    names, texts = (
        lineage.names,
        [
            " ".join(text[: 200 if program.dialect == "hlo" else 80] for text in entry.texts.values())
            for entry in lineage.attributes
        ],
    )
    entries = []
    for op, op_id, op_type, number in zip(
        *(c.tolist() for c in (ops, structure.ops.id[ops], structure.ops.type[ops], program.attribute_sets[ops]))
    ):
        words = f"{lineage.op_types[op_type]} {texts[number] * (lineage.op_types[op_type] != FUNCTION)}"
        if len(ops) <= IN_FULL_UP_TO:
            view = Op(program, op)
            words += (
                f" {_about(view).replace('writes', 'writes updates')} {' '.join(queries.attribute_texts(program, op))}"
            )
            words += " " + " ".join(value.name for value in view.operands[:20] if value.op is None)
        entries.append((op, names[op_id].lower(), words.lower()))
    return entries


def search(program: Program, text: str) -> list[dict[str, str]]:
    """Whatever `program[text]` finds comes first, then ops with every word in their name, then the rest."""
    words, entries = text.lower().split(), _index(program)
    exact = [program[text.strip()].index] if text.strip() in program else []
    named = (op for op, name, _ in entries if all(word in name for word in words))
    others = (op for op, name, more in entries if all(word in name or word in more for word in words))
    hits = list(dict.fromkeys([*exact, *islice(named, MOST_HITS), *islice(others, MOST_HITS)]))[:MOST_HITS]
    return [
        {"key": key_of(op), "name": op.name, "about": _about(op) or op.type}
        for op in (Op(program, hit) for hit in hits)
    ]
