"""What the arguments of an imported function look like: their types, their attributes and the shapes noted for them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.attributes import Speller, dimensions, element
from tfcompkit.formats.graphdef.graphs import ARGUMENTS, Kind
from tfcompkit.formats.graphdef.ops import LEFT_OUT, noted_shapes
from tfcompkit.ir import syntax
from tfcompkit.ir.structure import RESOURCE_ID

PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
LAST_WITHOUT_SCALARS = 21  # up to this version of GraphDef, a Placeholder with a scalar's shape may have any
IS_ARG = "tf._arg"  # on an argument of the main graph that is no Placeholder


class Fed(NamedTuple):
    """An output of a node that is fed."""

    name: str  # the one that the user knows
    node: str
    kind: Kind
    device: str
    number: int


class Arguments(NamedTuple):
    types: list[str]
    value_names: list[str]
    attributes: list[str]
    shapes: dict[int, str]  # by place


class ArgumentSpeller:
    """Functions that have the same arguments share them, so that those are spelt once."""

    def __init__(self, speller: Speller, version: int) -> None:
        self.speller = speller
        self.version = version
        self.known: dict[tuple[object, ...], Arguments] = {}

    def of(self, fed: Sequence[Fed], function: Any) -> Arguments:
        """`function` is None for a main graph."""
        if function is None:
            return self.spelt(fed, {}, {}, is_in_main=True)
        resource_ids = schema.as_dict(function.resource_arg_unique_id)
        key = *fed, *[entry.SerializeToString() for entry in function.arg_attr[:]], *resource_ids.items()
        if key not in self.known:
            notes = {entry.key: schema.as_dict(entry.value.attr) for entry in function.arg_attr}
            self.known[key] = self.spelt(fed, notes, resource_ids, is_in_main=False)
        return self.known[key]

    def spelt(
        self, fed: Sequence[Fed], notes: Mapping[int, dict[str, Any]], resource_ids: Mapping[int, int], is_in_main: bool
    ) -> Arguments:
        """The notes and the ids are by place."""
        arguments = Arguments([*map(self.type, fed)], [syntax.value_name(each.node) for each in fed], [], {})
        for place, (name, _, kind, device, number) in enumerate(fed):
            texts = {"tf._user_specified_name": syntax.quote(name)}
            for key, value in notes.get(place, {}).items():
                if key not in LEFT_OUT:
                    texts[f"tf.{key}"] = self.speller.text(value)
            if device:
                texts["tf.device"] = syntax.quote(device)
            if place in resource_ids:
                texts[RESOURCE_ID] = f"{resource_ids[place]} : i64"
            if kind.op in ARGUMENTS and is_in_main:
                texts[IS_ARG] = "true"
            if kind.op == "_DeviceArg":
                texts["tf._device_arg"] = "true"
            arguments.attributes.append(syntax.dictionary(texts))
            shapes = noted_shapes(notes.get(place, kind.attributes))
            if number < len(shapes):
                arguments.shapes[place] = shapes[number]
        return arguments

    def type(self, fed: Fed) -> str:
        kind = fed.kind
        shape = kind.attributes.get("shape") if kind.op in PLACEHOLDERS else None
        may_be_scalar = kind.op != "Placeholder" or self.version > LAST_WITHOUT_SCALARS
        sizes = "*x"
        if shape is not None and shape.HasField("shape") and (shape.shape.dim or may_be_scalar):
            sizes = dimensions(shape.shape)
        return f"tensor<{sizes}{element(kind.outputs[fed.number])}>"
