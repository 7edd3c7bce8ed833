"""The code that a browser must run to get one of a lesson's workbenches: its cell, and the cells that it depends on."""

import ast
import dis

WIDGET = "application/vnd.jupyter.widget-view+json"


def workbenches(notebook):
    """Each stored output that shows a workbench, with the place of its cell."""
    for place, cell in enumerate(notebook["cells"]):
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            if WIDGET in data and "text/html" in data:
                yield place, data


def recipe(notebook, place):
    """Statements, and the expression to show. This is liveness analysis, going up the notebook."""
    *earlier, own = ["".join(cell["source"]) for cell in notebook["cells"][: place + 1] if cell["cell_type"] == "code"]
    *kept, shown = ast.parse(own).body
    live = _live_before([*kept, shown], set())
    for source in reversed(earlier):
        statements = ast.parse(source).body
        if statements and isinstance(statements[-1], ast.Expr):  # what that cell shows
            statements.pop()
        if any(_assigned(statement) & live for statement in statements):
            kept = statements + kept
            live = _live_before(statements, live)
    return "\n".join(map(ast.unparse, kept)), ast.unparse(shown)


def _live_before(statements, live):
    for statement in reversed(statements):
        live = (live - _assigned(statement)) | _read(statement)
    return live


def _read(statement):
    nodes = [*ast.walk(statement)]
    names = [node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    updated = [node.target for node in nodes if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name)]
    return {name.id for name in names + updated}


def _assigned(statement):
    code = compile(ast.Module([statement], []), "<cell>", "exec")
    return {instruction.argval for instruction in dis.get_instructions(code) if instruction.opname == "STORE_NAME"}
