"""Python that gives the program which a workbench started with, so that "copy as code" runs wherever it is pasted."""

import sys

from tfcompkit.formats.text import own_text
from tfcompkit.ir.program import Program
from tfcompkit.view.edit import text_code

INLINE_UP_TO = 3_000  # rows
LONGEST_INLINE = 1_000_000  # characters, well within what Jupyter lets a cell send


def variable_of(thing: object) -> str | None:
    """The name of a variable of the notebook that holds it."""
    names = [name for name, value in list(vars(sys.modules["__main__"]).items()) if value is thing]
    return next((name for name in names if not name.startswith("_") and name != "edited"), None)


def starting_line(program: Program) -> str:
    """A variable that holds it; else the call that loaded it; else its text."""
    if recipe := variable_of(program) or program.cache.get("recipe"):
        return f"edited = {recipe}"
    text = own_text(program) if len(program.structure) <= INLINE_UP_TO else None
    if text is None or len(text) > LONGEST_INLINE:
        return "edited = program  # put here the program that this workbench started with"
    return f"edited = tk.load(\n{text_code(text)}\n)"
