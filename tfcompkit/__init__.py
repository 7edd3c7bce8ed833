"""TensorFlow's compiler analyses, live in a notebook, with a reason for every answer.

The names in `__all__` are the public interface, with the public attributes and methods of what they return.
"""

import re
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from tfcompkit.explain.why import Shown
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Value

_STUB = Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
_HOMES = {name: module for module, name in re.findall(r"^from (\S+) import \(?\s*(\w+)", _STUB, re.MULTILINE)}
__all__ = sorted(_HOMES)


def _analyses() -> dict[str, Any]:
    from tfcompkit.systems import analyses

    return analyses("hlo") | analyses("tf")


def __getattr__(name: str) -> Any:
    """A name from the stub, or else that of an analysis in `systems.ANALYSES`."""
    if name in _HOMES:
        return resolve_name(f"{_HOMES[name]}:{name}")
    could_be_one = name.isidentifier() and not name.startswith("_") and not find_spec(f"tfcompkit.{name}")
    if could_be_one and name in _analyses():
        return _analyses()[name]
    raise AttributeError(f"module 'tfcompkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_analyses()})


def _picture(thing: object, **_: Any) -> dict[str, str]:
    from tfcompkit.view.picture import mime_bundle

    return mime_bundle(thing)


def _shape(value: Value) -> Any:
    """As `shapes` infers it: a tuple with None for each unknown size, or None if the rank is unknown."""
    from tfcompkit.systems.shapes.result import usual_shapes

    return value.type.shape if value.program.dialect == "hlo" else usual_shapes(value.program)[value]


Value.shape = property(_shape)
# A notebook shows programs and results as pictures. Only here do they meet the view.
Program._repr_mimebundle_ = _picture
Shown._repr_mimebundle_ = _picture
