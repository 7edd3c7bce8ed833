"""What an argument of an imported function looks like: its type, its attributes and the shape noted for it."""

from typing import Any, NamedTuple

from tfcompkit.formats.graphdef import schema
from tfcompkit.formats.graphdef.attributes import Speller, dimensions, element
from tfcompkit.formats.graphdef.graphs import ARGUMENTS, Kind
from tfcompkit.formats.graphdef.ops import LEFT_OUT, noted_shapes
from tfcompkit.ir import syntax

PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
LAST_WITHOUT_SCALARS = 21  # up to this version of GraphDef, a Placeholder with a scalar's shape may have any
IS_ARG = "tf._arg"  # on an argument of the main graph that is no Placeholder


class Fed(NamedTuple):
    """An output of a node that is fed. This is all that its argument depends on, so equal ones are spelt once."""

    name: str  # the one that the user knows
    node: str
    kind: Kind
    device: str
    number: int
    is_in_main: bool
    notes: bytes | None  # its entry in a function's `arg_attr`
    resource_id: int | None


class Argument(NamedTuple):
    type: str
    value_name: str
    attributes: str
    shape: str | None


def argument_for(fed: Fed, speller: Speller, version: int) -> Argument:
    notes = {} if fed.notes is None else schema.as_dict(schema.decoded("FunctionDef_ArgAttrs", fed.notes).attr)
    shapes = noted_shapes(fed.kind.attributes if fed.notes is None else notes)
    shape = shapes[fed.number] if fed.number < len(shapes) else None
    return Argument(_type(fed, version), syntax.value_name(fed.node), _attributes(fed, notes, speller), shape)


def _type(fed: Fed, version: int) -> str:
    kind = fed.kind
    shape = kind.attributes.get("shape") if kind.op in PLACEHOLDERS else None
    may_be_scalar = kind.op != "Placeholder" or version > LAST_WITHOUT_SCALARS
    sizes = "*x"
    if shape is not None and shape.HasField("shape") and (shape.shape.dim or may_be_scalar):
        sizes = dimensions(shape.shape)
    return f"tensor<{sizes}{element(kind.outputs[fed.number])}>"


def _attributes(fed: Fed, notes: dict[str, Any], speller: Speller) -> str:
    texts = {"tf._user_specified_name": syntax.quote(fed.name)}
    texts |= {f"tf.{key}": speller.text(value) for key, value in notes.items() if key not in LEFT_OUT}
    if fed.device:
        texts["tf.device"] = syntax.quote(fed.device)
    if fed.resource_id is not None:
        texts["tf._resource_arg_unique_id"] = f"{fed.resource_id} : i64"
    if fed.kind.op in ARGUMENTS and fed.is_in_main:
        texts[IS_ARG] = "true"
    if fed.kind.op == "_DeviceArg":
        texts["tf._device_arg"] = "true"
    return syntax.dictionary(texts)
