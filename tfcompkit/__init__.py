"""TensorFlow's compiler analyses, live in a notebook, with a reason for every answer.

The names listed here are the public interface, with the public attributes and methods of what they return.
"""

import importlib
from typing import TYPE_CHECKING, Any

from tfcompkit.course.examples import example, examples
from tfcompkit.explain.result import Finding, Reason, Result
from tfcompkit.explain.why import Shown
from tfcompkit.formats.files import load, read_graphdef, save
from tfcompkit.formats.hlo.writer import to_hlo
from tfcompkit.formats.mlir.writer import to_mlir
from tfcompkit.formats.modules import modules
from tfcompkit.ir.builder import Builder
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import Raw
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.effects.aliases import aliases
from tfcompkit.systems.effects.result import effects
from tfcompkit.systems.pruning.result import prune

if TYPE_CHECKING:
    from tfcompkit.course.kernels import source
    from tfcompkit.course.puzzles.catalogue import puzzle, puzzles
    from tfcompkit.course.puzzles.puzzle import Puzzle
    from tfcompkit.course.report import report
    from tfcompkit.course.upload import upload
    from tfcompkit.ir.hlo.builder import HloBuilder
    from tfcompkit.systems.bridge.decision import bridge
    from tfcompkit.systems.bridge.export import to_graphdef
    from tfcompkit.systems.bridge.functionalize.rewrite import functionalize
    from tfcompkit.systems.bridge.islands import break_up_islands
    from tfcompkit.systems.bridge.pipeline import pipeline
    from tfcompkit.systems.bridge.registry import PassRegistry
    from tfcompkit.systems.bridge.trip import round_trip
    from tfcompkit.systems.constants.result import consts
    from tfcompkit.systems.custom.rule import kernel, rule
    from tfcompkit.systems.devices.result import devices
    from tfcompkit.systems.execution.races.result import races
    from tfcompkit.systems.execution.run import run
    from tfcompkit.systems.execution.search import search
    from tfcompkit.systems.jit.result import diagnose
    from tfcompkit.systems.tokens.dataflow import dataflow, points_to
    from tfcompkit.systems.tokens.domains import isolate_domains, remove_domains
    from tfcompkit.systems.tokens.layouts import assign_layouts
    from tfcompkit.systems.tokens.ordering import ordering
    from tfcompkit.systems.tokens.upgrade import upgrade
    from tfcompkit.systems.tokens.verifier import verify
    from tfcompkit.view.comparison import compare
    from tfcompkit.view.picture import draw
    from tfcompkit.view.workbench import explore

__all__ = [
    "Builder",
    "Finding",
    "HloBuilder",
    "InputError",
    "Op",
    "PassRegistry",
    "Program",
    "Puzzle",
    "Raw",
    "Reason",
    "Result",
    "Value",
    "aliases",
    "assign_layouts",
    "break_up_islands",
    "bridge",
    "compare",
    "consts",
    "dataflow",
    "devices",
    "diagnose",
    "draw",
    "effects",
    "example",
    "examples",
    "explore",
    "functionalize",
    "isolate_domains",
    "kernel",
    "load",
    "modules",
    "ordering",
    "pipeline",
    "points_to",
    "prune",
    "puzzle",
    "puzzles",
    "races",
    "read_graphdef",
    "remove_domains",
    "report",
    "round_trip",
    "rule",
    "run",
    "save",
    "search",
    "source",
    "to_graphdef",
    "to_hlo",
    "to_mlir",
    "upgrade",
    "upload",
    "verify",
]
_LOADED_ON_USE = {
    "HloBuilder": "ir.hlo.builder",
    "PassRegistry": "systems.bridge.registry",
    "Puzzle": "course.puzzles.puzzle",
    "assign_layouts": "systems.tokens.layouts",
    "break_up_islands": "systems.bridge.islands",
    "bridge": "systems.bridge.decision",
    "compare": "view.comparison",
    "consts": "systems.constants.result",
    "dataflow": "systems.tokens.dataflow",
    "devices": "systems.devices.result",
    "diagnose": "systems.jit.result",
    "draw": "view.picture",
    "explore": "view.workbench",
    "functionalize": "systems.bridge.functionalize.rewrite",
    "isolate_domains": "systems.tokens.domains",
    "kernel": "systems.custom.rule",
    "ordering": "systems.tokens.ordering",
    "pipeline": "systems.bridge.pipeline",
    "points_to": "systems.tokens.dataflow",
    "puzzle": "course.puzzles.catalogue",
    "puzzles": "course.puzzles.catalogue",
    "races": "systems.execution.races.result",
    "remove_domains": "systems.tokens.domains",
    "report": "course.report",
    "round_trip": "systems.bridge.trip",
    "rule": "systems.custom.rule",
    "run": "systems.execution.run",
    "search": "systems.execution.search",
    "source": "course.kernels",
    "to_graphdef": "systems.bridge.export",
    "upgrade": "systems.tokens.upgrade",
    "upload": "course.upload",
    "verify": "systems.tokens.verifier",
}


def _picture(thing: object, **_: Any) -> dict[str, str]:
    return importlib.import_module("tfcompkit.view.picture").mime_bundle(thing)


# A notebook shows programs and results as pictures. Only here do they meet the view.
Program._repr_mimebundle_ = Shown._repr_mimebundle_ = _picture  # type: ignore[attr-defined]


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module 'tfcompkit' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tfcompkit.{_LOADED_ON_USE[name]}"), name)


def __dir__() -> list[str]:
    return __all__
