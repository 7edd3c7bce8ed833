"""Building programs in Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tfcompkit.ir import inference, registry, syntax
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.facts import Facts, op_table
from tfcompkit.ir.lowering import Lowering, Node, Output, Scope
from tfcompkit.ir.op_types import GRAPH, ISLAND
from tfcompkit.ir.placement import long_name
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import Raw
from tfcompkit.ir.verify import verify

FORMS = ("graph", "island", "flat")


class UnknownOp(InputError, AttributeError):
    """Also an AttributeError, so that `hasattr` works on a builder."""


@dataclass
class Module:
    """What the builders of one program share."""

    functions: list[Scope] = field(default_factory=list)
    facts: Facts = field(default_factory=Facts)


class Builder:
    """Builds a function op by op. Any TensorFlow op is a method; see `op` for its arguments.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> v = g.variable("v")
    >>> write = g.AssignVariableOp(v, 1.0, name="write")
    >>> read = g.ReadVariableOp(v, name="read")
    >>> tk.effects(g.build(read)).ordered(write, read)
    True
    """

    def __init__(self, name: str = "step") -> None:
        self._scope = Scope(name)
        self._module = Module([self._scope])

    def _inner(self, scope: Scope) -> Builder:
        builder = Builder()
        builder._scope = scope
        builder._module = self._module
        return builder

    def arg(self, name: str, type: str | None = None, **attributes: Any) -> Output:
        """An argument of this function or region. Left out, its type is what its first user needs, or float32.

        `type` is a dtype ("int32", "resource") or a full type ("tensor<2xf32>"). `device=` sets `tf.device`.
        """
        attributes = _with_long_device(attributes)
        notes = {key if "." in key else f"tf.{key}": syntax.encode(value) for key, value in attributes.items()}
        if self._scope.island or any(argument.name == name for argument in self._scope.arguments):
            raise InputError(f"{name!r} cannot be an argument here: expected a new name, in a function or region")
        self._scope.arguments.append(Output(name, None if type is None else inference.value_type(type), notes))
        return self._scope.arguments[-1]

    def variable(self, name: str, dtype: str = "float32") -> Node:
        """A handle to the variable with this name."""
        return self.op("VarHandleOp", name=name, shared_name=name, types=inference.variable_type(dtype))

    def constant(self, value: Any, dtype: str | None = None, name: str | None = None) -> Node:
        """A tf.Const. A number, string or list given as an operand becomes one by itself."""
        text, tensor = inference.constant(value, dtype and syntax.element_type(dtype))
        return self.op("Const", value=text, types=[tensor], name=name)

    def op(
        self,
        op_type: str,
        /,
        *operands: Any,
        name: str | None = None,
        after: Node | Builder | Iterable[Node | Builder] = (),
        types: str | Sequence[str] | None = None,
        regions: Sequence[Builder] = (),
        colocate_with: Node | Output | None = None,
        **attributes: Any,
    ) -> Node:
        """Add an op. The node that comes back stands for the op and for its first result; `node[k]` is result k.

        `after` gives control edges, `types` the result types if the inferred ones will not do, and `regions` the
        bodies made with `region`. An attribute that names a function takes a builder from `function`. Attributes that
        TensorFlow requires get a neutral value if left out. An operand of the wrong dtype is refused.
        `device` asks for a device, and `colocate_with` for that of a named op or an argument.
        """
        attributes = _with_long_device(attributes)
        if colocate_with is not None:
            attributes["_class"] = [f"loc:@{_name_of(colocate_with)}"]
        op_type = registry.full_type(op_type, self._module.facts.by_type)
        if op_type == "tf.Const" and not isinstance(attributes.get("value"), Raw):
            attributes["value"], types = inference.constant(attributes.get("value", 0.0), attributes.pop("dtype", None))
        operands = tuple(item for o in operands for item in (o if _is_list_of_values(o) else [o]))
        arguments = inference.input_arguments(op_type, len(operands))
        callees = [item._scope for item in _spread(attributes.values()) if isinstance(item, Builder)]
        attributes = {key: _with_symbols(value) for key, value in attributes.items()}
        texts = inference.complete_attributes(op_type, arguments, attributes)
        waits = _nodes_of(after)
        inputs = self._inputs(op_type, arguments, operands)
        bodies = [region._scope for region in regions]
        if types is None and (callees or bodies) and op_type not in inference.FORWARDING:
            sources = bodies if op_type == "tf_device.parallel_execute" else (callees or bodies)[:1]
            types = [output.settled_type() for scope in sources for output in scope.returned()]
        if types is None:
            types = inference.result_types(op_type, arguments, [output.settled_type() for output in inputs], attributes)
        types = [inference.value_type(text) for text in ([types] if isinstance(types, str) else types)]
        self._scope.nodes.append(Node(op_type, name, inputs, texts, waits, bodies).giving(types))
        return self._scope.nodes[-1]

    def _inputs(
        self, op_type: str, arguments: Sequence[registry.Argument | None], operands: Sequence[Any]
    ) -> list[Output]:
        inputs = [operand[0] if isinstance(operand, Node) else operand for operand in operands]
        dtypes = inference.input_dtypes(op_type, arguments, [o.type if isinstance(o, Output) else None for o in inputs])
        typed = [_named_type(op_type, operand, dtype) for operand, dtype in zip(inputs, dtypes)]
        inference.check_operands(op_type, arguments, typed)
        for place, (operand, dtype) in enumerate(zip(inputs, dtypes)):
            if not isinstance(operand, Output):
                inputs[place] = self.constant(operand, dtype)[0]
            elif operand.type is None and dtype:
                operand.type = inference.argument_type(dtype)
        return inputs

    def __getattr__(self, op_type: str) -> Callable[..., Node]:
        if op_type.startswith("_") and not op_type[1:2].isupper():
            raise AttributeError(op_type)
        try:
            return partial(self.op, registry.full_type(op_type, self._module.facts.by_type))
        except InputError as error:
            raise UnknownOp(error.message) from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name[3:] for name in op_table() if name.startswith("tf."))]

    def function(self, name: str) -> Builder:
        """A builder for another function of the same program. End it with `returns`."""
        if any(scope.name == name for scope in self._module.functions):
            raise InputError(f"there is already a function {name!r}: expected a new name")
        self._module.functions.append(Scope(name))
        return self._inner(self._module.functions[-1])

    def call(self, function: Builder, *operands: Any, **options: Any) -> Node:
        """A tf.StatefulPartitionedCall."""
        return self.op("StatefulPartitionedCall", *operands, f=function, **options)

    def region(self) -> Builder:
        """A builder for a region, to be passed in `regions=`. It may use the values around it."""
        return self._inner(Scope(""))

    def island(self, after: Node | Builder | Iterable[Node | Builder] = ()) -> Builder:
        """A builder for an island of several ops. It yields whatever is used outside, and can stand in `after=`."""
        scope = Scope("")
        waits = _nodes_of(after)
        scope.island = Node(ISLAND, None, [], {}, waits, [scope])
        self._scope.nodes.append(scope.island)
        return self._inner(scope)

    def graph(self, body: Builder) -> Node:
        """A tf_executor.graph inside a flat function or an island, with a `region` as its nodes."""
        return self.op(GRAPH, regions=[body])

    def returns(self, *fetches: Node | Output | Builder) -> Builder:
        """Set what this function or region gives back. In a graph, an op without results is waited for."""
        self._scope.fetches = [fetch if isinstance(fetch, Output) else _node_of(fetch) for fetch in fetches]
        return self

    def declare_op(self, name: str, /, **facts: Any) -> None:
        """Declare an op type of your own, with facts as for `Program.with_facts`. Give its results with `types=`."""
        op_type = registry.new_type(name)
        self._module.facts = registry.with_facts(self._module.facts, op_type, op_type, facts)

    def declare_resource_kind(self, name: str, *, lone: bool = False) -> None:
        """As `Program.with_resource_kind`."""
        self._module.facts = self._module.facts.with_kind(name, lone)

    def build(self, *fetches: Node | Output | Builder, form: str = "graph") -> Program:
        """The program so far, returning `fetches` if any are given.

        `form` is "graph" (one island per op, as TensorFlow imports a model), "island" (all ops in one island) or
        "flat" (a plain function). Only the first has control edges.
        """
        one_of(form, FORMS, "a form")
        if fetches:
            self.returns(*fetches)
        return verify(Program(*Lowering(form).module(self._module.functions), self._module.facts))

    def __repr__(self) -> str:
        place = f" in @{self._scope.name}" if self._scope.name else ""
        return f"Builder: {len(self._scope.nodes)} ops so far{place}"


def _named_type(op_type: str, operand: Any, dtype: str | None) -> tuple[str, str | None]:
    """What to call an operand, and the type that it has or will get where this dtype is wanted."""
    if isinstance(operand, Output):
        return operand.name, operand.type
    if dtype == "!tf_type.resource":
        raise InputError(
            f"{op_type} was given {operand!r}: expected a handle, such as variable({str(operand)!r}) gives"
        )
    return repr(operand)[:40], inference.constant(operand, dtype)[1]


def _with_long_device(attributes: dict[str, Any]) -> dict[str, Any]:
    device = attributes.get("device")
    return attributes | {"device": long_name(device)} if type(device) is str else attributes


def _name_of(item: object) -> str:
    if not isinstance(item, Node | Output) or not item.name:
        raise InputError(f"cannot colocate with {item!r}: expected an argument, or an op that was given a name=")
    return item.name


def _spread(values: Iterable[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _nodes_of(after: Node | Builder | Iterable[Node | Builder]) -> list[Node]:
    return [_node_of(item) for item in ([after] if isinstance(after, Node | Builder) else after)]


def _is_list_of_values(operand: object) -> bool:
    return isinstance(operand, list | tuple) and any(isinstance(item, Node | Output) for item in operand)


def _with_symbols(value: Any) -> Any:
    if isinstance(value, Builder):
        return Raw("@" + syntax.bare(value._scope.name))
    return [_with_symbols(item) for item in value] if isinstance(value, list) else value


def _node_of(item: object) -> Node:
    node = item._scope.island if isinstance(item, Builder) else item
    if not isinstance(node, Node):
        raise InputError(f"{item!r} is not an op: expected a node or an island of this builder")
    return node
