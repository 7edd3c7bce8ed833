"""Taking solutions out of the code that makes puzzles. The rest of the text stays as it was written."""

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfcompkit.course.grading.assignment import as_python
from tfcompkit.ir.errors import InputError


class Cut(NamedTuple):
    node: ast.expr | ast.stmt
    replacement: str


def _cuts_in(node: ast.AST) -> Iterator[Cut]:
    """A puzzle's `solution`, and the `expected` function of a puzzle of writing, which is a solution too."""
    match node:
        case ast.Call(ast.Attribute(attr="puzzle") | ast.Name("puzzle"), arguments, keywords):
            names = [*arguments, *(keyword.value for keyword in keywords if keyword.arg == "name")]
            yield from (Cut(node, f"{ast.unparse(node.func)}({_code(name)}, solution=False)") for name in names)
        case ast.Call(function, arguments, keywords):
            yield from (Cut(keyword.value, '""') for keyword in keywords if keyword.arg == "solution")
            if isinstance(function, ast.Attribute) and function.attr == "writing":
                expected = [*arguments[2:3], *(keyword.value for keyword in keywords if keyword.arg == "expected")]
                yield from (Cut(value, "None") for value in expected)
        case ast.Assign([ast.Attribute(attr="solution")], value):
            yield Cut(value, '""')


def _code(node: ast.expr) -> str:
    return f'"{node.value!s}"' if isinstance(node, ast.Constant) else ast.unparse(node)


def _names_read(node: ast.AST) -> set[str]:
    return {name.id for name in ast.walk(node) if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Load)}


def _name_defined(statement: ast.stmt) -> str | None:
    match statement:
        case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return None


def _applied(source: str, cuts: Sequence[Cut]) -> str:
    """Python's parser counts columns in bytes."""
    lines = source.encode().splitlines(keepends=True)
    text = b"".join(lines)
    for node, replacement in sorted(cuts, key=lambda cut: (cut.node.lineno, cut.node.col_offset), reverse=True):
        first = min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))])
        start = sum(map(len, lines[: first - 1])) + node.col_offset
        end = sum(map(len, lines[: (node.end_lineno or first) - 1])) + (node.end_col_offset or 0)
        text = text[:start] + replacement.encode() + text[end:]
    return text.decode().strip("\n")


def _parsed(source: str) -> tuple[str, ast.Module]:
    """With the text that was parsed, in which magics have become calls."""
    for text in (source, as_python(source)):
        try:
            return text, ast.parse(text)
        except SyntaxError:
            continue
    return source, ast.parse("")


def redacted(sources: Sequence[str]) -> list[str]:
    """These cells without their solutions, and without the definitions that only those used."""
    cells = list(sources)
    orphans: set[str] = set()
    solutions: set[str] = set()  # the variables that hold one
    for number, (text, tree) in enumerate(map(_parsed, cells)):
        if cuts := [cut for node in ast.walk(tree) for cut in _cuts_in(node)]:
            cells[number] = _applied(text, cuts)
            orphans.update(*(_names_read(cut.node) for cut in cuts))
            solutions.update(cut.node.id for cut in cuts if isinstance(cut.node, ast.Name))
    while _drop_unused(cells, orphans):
        pass
    for _, tree in map(_parsed, cells):
        for name in solutions.intersection(map(_name_defined, tree.body)):
            remedy = "expected its other uses between ### BEGIN SOLUTION and ### END SOLUTION"
            raise InputError(f"{name} gives a solution away, but other code needs it: {remedy}")
    return cells


def _drop_unused(cells: list[str], orphans: set[str]) -> bool:
    """Drop the definitions of the `orphans` that nothing else reads; what those read joins them. True if any went."""
    parsed = [_parsed(cell) for cell in cells]
    statements = [statement for _, tree in parsed for statement in tree.body]
    unused = orphans.difference(*(_names_read(statement) - {_name_defined(statement)} for statement in statements))
    before = list(cells)
    for number, (text, tree) in enumerate(parsed):
        if cuts := [Cut(statement, "") for statement in tree.body if _name_defined(statement) in unused]:
            cells[number] = _applied(text, cuts)
            orphans.update(*(_names_read(cut.node) for cut in cuts))
    return cells != before
