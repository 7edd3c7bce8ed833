"""`source` prints a whole rule."""

import ast
import re

import pytest

import tfcompkit as tk
from tfcompkit.course.kernels import KERNELS


@pytest.mark.parametrize("analysis", KERNELS)
def test_no_function_of_its_file_is_called_but_left_out(analysis):
    listing = tk.source(analysis)
    path = re.match(r"# (\S+)", listing)[1]
    with open(f"{tk.__path__[0]}/../{path}", encoding="utf-8") as file:
        defined = {node.name for node in ast.parse(file.read()).body if isinstance(node, ast.FunctionDef)}
    nodes = list(ast.walk(ast.parse(listing)))
    called = {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    printed = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    assert KERNELS[analysis].replace(":", ".").rpartition(".")[2] in printed
    assert called & defined <= printed


@pytest.mark.parametrize("analysis", KERNELS)
def test_a_rule_is_functions_that_are_short_enough_to_read(analysis):
    functions = ast.parse(tk.source(getattr(tk, analysis))).body
    assert {type(node) for node in functions} == {ast.FunctionDef}
    assert max(node.end_lineno - node.lineno for node in functions) < 78
