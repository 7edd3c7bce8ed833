"""The inputs and variables that a run can be given, as fields to type in."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tfcompkit.ir import tensors
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.program import Program
from tfcompkit.systems.execution.hlo.topology import Topology
from tfcompkit.systems.execution.hlo.whole import Wholes
from tfcompkit.systems.execution.options import Options, by_name, checked_options
from tfcompkit.systems.execution.plans.dependencies import Plans
from tfcompkit.systems.execution.tf.feeds import Feeds, Held
from tfcompkit.view.typed_values import parsed

COUNTED_UP_TO = 64  # elements of a sample that counts up


class Field(NamedTuple):
    """`option` is "inputs" or "variables". `preset` is what the workbench was opened with, or None."""

    option: str
    name: str
    type: str
    sample: str
    preset: Any = None
    has_shape: bool = True

    @property
    def id(self) -> str:
        return f"{self.option}:{self.name}"

    @property
    def kind(self) -> str:
        return self.option.removesuffix("s")

    def value(self, text: str) -> Any:
        return parsed(text, f"the {self.kind} {self.name}")


def fields_of(program: Program, options: Mapping[str, Any]) -> list[Field]:
    checked = checked_options(program.dialect, options)
    return _parameters(program, checked) if program.dialect == "hlo" else _feeds(program, checked)


def with_typed(options: Mapping[str, Any], fields: Sequence[Field], typed: Mapping[str, str]) -> dict[str, Any]:
    """The options, with what was typed in place of the presets."""
    changed = dict(options)
    for option in dict.fromkeys(field.option for field in fields if field.id in typed):
        own = [field for field in fields if field.option == option]
        presets = {field.name: field.preset for field in own if field.preset is not None}
        changed[option] = presets | {field.name: field.value(typed[field.id]) for field in own if field.id in typed}
    return changed


def _sample(is_real: bool, sizes: Sequence[int] | None) -> str:
    """Numbers that differ are easier to follow. Integers may be indices or counts, so they are 1."""
    count = math.prod(sizes or ())
    return f"range({count})" if is_real and 1 < count <= COUNTED_UP_TO else "1"


def _feeds(program: Program, options: Options) -> list[Field]:
    def field(option: str, name: str, held: Held, preset: Any) -> Field:
        dtype, sizes = held
        is_text = dtype is not None and dtype.kind == "O"
        element = "string" if is_text else str(dtype or "")
        is_real = option == "inputs" and element.startswith("float")
        sample = "'a'" if is_text else _sample(is_real, sizes)
        return Field(option, name, f"{element}{list(sizes)}" if sizes else element, sample, preset, sizes is not None)

    feeds = Feeds(Plans(program, options.fetches), options)
    first = (
        options.variables if isinstance(options.variables, Mapping) else dict.fromkeys(feeds.held, options.variables)
    )
    return [
        *(field("inputs", name, tensors.described(kind), feeds.inputs.get(name)) for name, kind in feeds.types.items()),
        *(field("variables", name, held, first.get(name)) for name, held in feeds.held.items()),
    ]


def _parameters(program: Program, options: Options) -> list[Field]:
    """A function that gives each device its inputs leaves nothing to type."""
    if callable(options.inputs):
        return []
    topology = Topology(program, options)
    wholes = Wholes(topology)
    every = {hlo.written_name(program, op): op for entry in topology.entries for op in hlo.parameters(program, entry)}
    taken = {name: op for name, op in every.items() if not hlo.shape(program, op).is_token}
    presets = options.inputs or {}
    if not isinstance(presets, Mapping):
        presets = _listed_inputs(program, topology, presets)
    fields = []
    for name, op in taken.items():
        shape = hlo.shape(program, op)
        sizes = wholes.sizes(op)
        words = f"{shape.bare}" if sizes == shape.dimensions else f"{list(sizes)}, cut into {shape.bare}"
        fields.append(Field("inputs", name, words, _hlo_sample(shape, sizes), presets.get(name)))
    return fields


def _listed_inputs(program: Program, topology: Topology, inputs: Any) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for entry in topology.entries:
        parameters = hlo.parameters(program, entry)
        arrays = [op for op in parameters if not hlo.shape(program, op).is_token]
        meant = arrays if len(inputs) == len(arrays) else parameters
        named |= by_name(inputs, [hlo.written_name(program, op) for op in meant])
    return named


def _hlo_sample(shape: Shape, sizes: Sequence[int]) -> str:
    if shape.is_array:
        return _sample(str(shape).startswith(("f", "bf")), sizes)
    return "None" if shape.is_token else f"[{', '.join(_hlo_sample(part, part.dimensions) for part in shape.parts)}]"
