"""Python that gives the program which a workbench started with, so that "copy as code" runs wherever it is pasted."""

import sys

from tfcompkit.formats.text import plain_text
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.view.editing import Edit, text_code

INLINE_UP_TO = 3_000  # rows
LONGEST_INLINE = 1_000_000  # characters, well within what Jupyter lets a cell send


def starting_lines(program: Program) -> list[str]:
    """A variable of the notebook that holds it; else the call that loaded it; else its text and facts."""
    for name, value in list(vars(sys.modules["__main__"]).items()):
        if value is program and not name.startswith("_") and name != "edited":
            return [f"edited = {name}"]
    if recipe := program._cache.get("recipe"):
        return [f"edited = {recipe}"]
    if len(program._structure) > INLINE_UP_TO or len(plain_text(program)) > LONGEST_INLINE:
        return ["edited = program  # put here the program that this workbench started with"]
    facts, rows = program._facts, program._structure.row_of_id
    edits = [Edit("with_landmark", pair) for pair in facts.landmarks.items() if pair[0] != "tokens"]
    edits += [Edit("with_resource_kind", (name,), {"lone": kind.lone}) for name, kind in facts.kinds.items()]
    targets = [
        *facts.by_type.items(),
        *((Op(program, int(rows[n])), c) for n, c in facts.by_op.items() if rows[n] >= 0),
    ]
    for target, changes in targets:
        given = {key: [*map(str, v)] if isinstance(v, tuple) else v for key, v in changes.items() if key != "special"}
        edits.append(
            Edit(
                "with_op_type" if isinstance(target, str) and target.startswith("tf.") else "with_facts",
                (target,),
                given,
            )
        )
    dated = f",\n    landmark={facts.when('tokens')!r}," * ("tokens" in facts.landmarks)
    return [
        f"edited = tk.load(\n{text_code(plain_text(program))}{dated}\n)",
        *(edit.code(program.dialect) for edit in edits),
    ]
