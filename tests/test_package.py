"""Rules that hold for the package as a whole."""

import ast
import inspect
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import tfcompkit as tk
from tfcompkit import systems

FOLDERS = ["ir", "formats", "explain", "systems", "view", "course"]
SYSTEMS = ["effects", "tokens", "pruning", "constants", "shapes", "jit", "devices", "bridge"]
SYSTEMS += ["distribution", "execution", "dumps", "custom"]


@pytest.mark.parametrize("name", tk.__all__)
def test_every_public_name_has_an_example(name):
    assert ">>>" in (getattr(tk, name).__doc__ or "")


def test_every_method_of_a_program_has_an_example():
    methods = inspect.getmembers(tk.Program, inspect.isfunction)
    assert [name for name, method in methods if name[0] != "_" and ">>>" not in (method.__doc__ or "")] == []


def imported_by(file, with_annotations=True):
    tree = ast.parse(file.read_text(encoding="utf-8"))
    if not with_annotations:
        tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{file} has a relative import"
            yield from (f"{node.module}.{a.name}" if isinstance(node, ast.ImportFrom) else a.name for a in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield getattr(node.args[0], "value", "")


def test_a_folder_imports_only_from_those_above_it():
    root = Path(tk.__file__).parent
    against = {
        (file.relative_to(root).as_posix(), name)
        for place, folder in enumerate(FOLDERS)
        for file in (root / folder).rglob("*.py")
        for name in imported_by(file)
        if name.startswith("tfcompkit") and f"{name}.".split(".")[1] not in FOLDERS[: place + 1]
    }
    assert against == set()


def module_imports():
    """For each module, those of the package that it imports. In ir/, annotations may name the Program being defined."""
    root = Path(tk.__file__).parent
    files = {".".join(file.relative_to(root.parent).with_suffix("").parts): file for file in root.rglob("*.py")}
    found = {}
    for module, file in files.items():
        names = {
            name if name in files else name.rpartition(".")[0] for name in imported_by(file, "ir" not in file.parts)
        }
        found[module] = names & files.keys()
    return found


def test_no_modules_import_one_another():
    imports = module_imports()
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_a_system_imports_only_from_those_before_it():
    def place(module):
        parts = module.split(".")
        return SYSTEMS.index(parts[2]) if parts[1] == "systems" and parts[2] in SYSTEMS else None

    pairs = [(module, other) for module, others in module_imports().items() for other in others]
    ranked = [(module, other) for module, other in pairs if None not in (place(module), place(other))]
    assert len(ranked) > 100
    assert [(module, other) for module, other in ranked if place(other) > place(module)] == []


def test_a_small_analysis_loads_no_heavy_library():
    script = "import sys, tfcompkit as tk; tk.effects(tk.example('mlp_adam.flat')); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {*loaded} & {"numpy", "numba", "google.protobuf", "anywidget", "tensorflow", "jax"} == {"numpy"}


def test_a_listed_analysis_needs_no_line_of_its_own(monkeypatch):
    class Sizes(tk.Result):
        pass

    monkeypatch.setattr(systems, "analyses", lambda dialect: {"sizes": Sizes})
    assert tk.sizes is Sizes
    assert "sizes" in dir(tk)
    assert not hasattr(tk, "weights")
