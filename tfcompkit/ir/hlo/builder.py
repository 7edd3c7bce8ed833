"""Building HLO modules in Python."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tfcompkit.ir.builder import UnknownOp
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.facts import LANDMARKS
from tfcompkit.ir.hlo import opcodes, options, text, wellformed
from tfcompkit.ir.hlo.assembly import Assembler
from tfcompkit.ir.hlo.edits import about
from tfcompkit.ir.hlo.inference import Signature, Site
from tfcompkit.ir.hlo.instructions import is_tuple_sharding
from tfcompkit.ir.hlo.lineage import NAME, HloLineage
from tfcompkit.ir.hlo.program import HloProgram
from tfcompkit.ir.hlo.shapes import Shape
from tfcompkit.ir.syntax import Raw

Function = Callable[..., Any]
Route = Iterable[tuple[int, int]] | str | None


@dataclass(eq=False)
class Scope:
    name: str
    nodes: list[Instruction] = field(default_factory=list)
    root: Instruction | None = None

    def signature(self) -> Signature:
        taken = [node._shape for node in self.nodes if node._opcode == "parameter"]
        return Signature(self.name, taken, (self.root or self.nodes[-1])._shape)


@dataclass(eq=False, repr=False)
class Instruction:
    """Stands for an instruction and its value. Of a tuple, `node[k]` takes an element, and `a, b = node` takes all."""

    name: str
    _builder: HloBuilder
    _scope: Scope
    _opcode: str
    _operands: Sequence[Instruction]
    _after: Sequence[Instruction]
    _shape: Shape
    _texts: Mapping[str, str]
    _callees: Sequence[Scope]
    _elements: dict[int, Instruction] = field(default_factory=dict)

    @property
    def shape(self) -> str:
        return self._shape.text

    def __getitem__(self, index: int) -> Instruction:
        if index not in self._elements:
            placed = self._texts.get("sharding")
            sharding = Raw(placed) if placed and not is_tuple_sharding(placed) else None
            name = self._element_name(index)
            self._elements[index] = self._builder.op(
                "get-tuple-element", self, index=index, name=name, sharding=sharding
            )
        return self._elements[index]

    def _element_name(self, index: int) -> str:
        """The data in `x_done` is `x`, and its token `x_token`."""
        stem = self.name.removesuffix("_done")
        if any(part.is_token for part in self._shape.elements[index:][:1]):
            return f"{stem}_token"
        return stem if stem != self.name and index == 0 else f"{stem}_{index}"

    def __iter__(self) -> Iterator[Instruction]:
        if not self._shape.is_tuple:
            hint = " Before July 2018 a recv gave just its data." if self._opcode == "recv-done" else ""
            raise InputError(f"{self.name} is {self._shape}: expected a tuple to unpack.{hint}")
        return iter([self[index] for index in range(len(self._shape.parts))])

    def __repr__(self) -> str:
        return f"{self.name}: {self._shape}"


class HloBuilder:
    """Builds an HLO module instruction by instruction. Any opcode is a method; see `op` for its arguments.

    `landmark` is "today", or "before" or "after" the July 2018 change that gave Send and Recv their tokens.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> sent = b.send_with_token(b.parameter("f32[4]"), b.after_all(), route=[(0, 1)])
    >>> data, token = b.recv_with_token("f32[4]", sent, route=[(1, 0)])
    >>> b.build(b.multiply(data, 2))
    Program: 11 HLO instructions in main
    """

    def __init__(self, name: str = "module", *, landmark: str = "today") -> None:
        one_of(landmark, LANDMARKS["tokens"], "a setting of the tokens landmark")
        self._name = _checked_name(name)
        self._when = landmark
        self._scope = Scope("main")
        self._names = {"main"}  # of instructions and computations alike, so that a name alone finds either

    def _unused(self, stem: str) -> str:
        name = text.unused_name(_checked_name(stem), self._names)
        self._names.add(name)
        return name

    def _here(self, item: object, beside: Sequence[object] = ()) -> Instruction:
        """A tuple becomes a tuple instruction, and a number a constant with the shape of the operands beside it."""
        if isinstance(item, tuple) or (isinstance(item, list) and any(isinstance(x, Instruction) for x in item)):
            return self.op("tuple", *item)
        if not isinstance(item, Instruction):
            like = next((x._shape for x in beside[::-1] if isinstance(x, Instruction) and x._shape.is_array), None)
            node = self.constant(item, like.element if like else None)
            needs_broadcast = like and like.rank and not node._shape.rank
            return self.op("broadcast", node, dimensions=[], shape=like) if needs_broadcast else node
        if item._scope is not self._scope:
            raise InputError(
                f"{item.name} is in {item._scope.name}, and {self._scope.name} cannot use it: an HLO computation sees "
                "only its own parameters, so pass it in as an operand"
            )
        return item

    def op(
        self,
        opcode: str,
        /,
        *operands: Any,
        name: str | None = None,
        shape: Any = None,
        after: Any = (),
        **attributes: Any,
    ) -> Instruction:
        """Add one instruction. `after` gives its control predecessors.

        Its `shape`, such as "f32[2,3]", is inferred where it can be. One that you give is believed, and `verify`
        judges it. An attribute that names a computation takes a Python function of the parameters. `sharding` takes a
        device's number, and `route` pairs of source and target device.
        """
        opcode = options.known_opcode(opcode)
        beside = operands if opcode in opcodes.ELEMENTWISE else ()
        inputs = [self._here(operand, beside) for operand in operands]
        waits = [self._here(node) for node in ([after] if isinstance(after, Instruction) else after)]
        if opcode == "parameter":
            attributes["number"] = sum(node._opcode == "parameter" for node in self._scope.nodes)
        with about(name or opcode):
            wellformed.check_operand_count(opcode, len(inputs))
            shapes = [node._shape for node in inputs]
            scopes = self._traced_callees(opcode, shapes, attributes)
            texts = options.merged({}, attributes)
            callees = [scopes[callee] for callee in wellformed.callee_names(opcode, texts)]
            signatures = [scope.signature() for scope in callees]
            site = Site(opcode, shapes, texts, signatures, options.shape_given(shape), self._when == "before")
            shape = wellformed.settled(site)
        usual_names = {"get-tuple-element": "element", "after-all": "joined" if inputs else "fresh"}
        name = self._unused(name or usual_names.get(opcode, opcode))
        self._scope.nodes.append(Instruction(name, self, self._scope, opcode, inputs, waits, shape, texts, callees))
        return self._scope.nodes[-1]

    def _traced_callees(self, opcode: str, shapes: list[Shape], attributes: dict[str, Any]) -> dict[str, Scope]:
        """Replace the functions among the attributes by the names of their computations."""
        scopes: dict[str, Scope] = {}
        for key in [key for key in attributes if key in opcodes.CALLEE_KEYS]:
            is_list = isinstance(attributes[key], list | tuple)
            functions = attributes[key] if is_list else [attributes[key]]
            first_branch = 2 if key == "false_computation" else 1
            traced = [
                self._traced(function, _parameters(opcode, shapes, branch), key)
                for branch, function in enumerate(functions, first_branch)
            ]
            scopes |= {scope.name: scope for scope in traced}
            attributes[key] = [scope.name for scope in traced] if is_list else traced[0].name
        return scopes

    def _traced(self, function: Function, shapes: Sequence[Shape], role: str) -> Scope:
        if not callable(function):
            raise InputError(f"{function!r} cannot be the {role}: expected a Python function of the parameters")
        stem = getattr(function, "__name__", "")
        if not re.fullmatch(text.NAME, stem, re.ASCII):  # such as a lambda's
            stem = role.removesuffix("_computation").replace("to_apply", "callee")
        outer = self._scope
        self._scope = inner = Scope(self._unused(stem))
        try:
            result = function(*[self.op("parameter", shape=shape, name=f"{inner.name}_in") for shape in shapes])
            inner.root = self._here(() if result is None else result)
        finally:
            self._scope = outer
        return inner

    def __getattr__(self, opcode: str) -> Callable[..., Instruction]:
        if opcode.startswith("_"):
            raise AttributeError(opcode)
        try:
            return partial(self.op, options.known_opcode(opcode))
        except InputError as error:
            raise UnknownOp(error.message) from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(opcode.replace("-", "_") for opcode in opcodes.OPERANDS)]

    def parameter(self, shape: Any, name: str | None = None, **attributes: Any) -> Instruction:
        """The next parameter, with a shape such as "f32[2,3]" or "(f32[], token[])"."""
        return self.op("parameter", shape=shape, name=name, **attributes)

    def constant(self, value: Any, element: str | None = None, **attributes: Any) -> Instruction:
        """From a number or nested lists. `element` is a type such as "u32"; by default "f32", "s32" or "pred"."""
        literal, shape = options.literal(value, element)
        return self.op("constant", shape=shape.text, literal=Raw(literal), **attributes)

    def send(self, value: Any, **transfer: Any) -> Instruction:
        """As XLA's Send: a fresh token, so nothing orders it. The options are those of `send_with_token`."""
        return self.send_with_token(value, self._fresh_token("send", transfer), **transfer)

    def recv(self, shape: Any, **transfer: Any) -> Instruction:
        """As XLA's Recv: a fresh token, the recv, its done, and the data out of that, which this returns."""
        done = self.recv_with_token(shape, self._fresh_token("recv", transfer), **transfer)
        return done if self._when == "before" else done[0]

    def _fresh_token(self, kind: str, transfer: Mapping[str, Any]) -> Instruction:
        if "token" in transfer:
            raise InputError(f"{kind} makes a fresh token: to give it one, use {kind}_with_token")
        return self.op("after-all", name=f"{transfer.get('name') or kind}_fresh", sharding=transfer.get("sharding"))

    def send_with_token(self, value: Any, token: Instruction, **transfer: Any) -> Instruction:
        """A send that starts after `token`, and its done. It returns the done, which is the next token.

        Options: `channel`, `route`, `sharding`, `host=True`, `name`, and control predecessors in `after`.
        """
        return self._transfer("send", [value, token], None, **transfer)

    def recv_with_token(self, shape: Any, token: Instruction, **transfer: Any) -> Instruction:
        """A recv that starts after `token`, and its done, which unpacks: `data, token = b.recv_with_token(...)`."""
        return self._transfer("recv", [token], [shape], **transfer)

    def _transfer(
        self,
        kind: str,
        operands: list[Any],
        shape: Any,
        *,
        channel: int | None = None,
        route: Route = None,
        sharding: int | str | None = None,
        host: bool = False,
        name: str | None = None,
        after: Any = (),
        **others: Any,
    ) -> Instruction:
        for key in others:
            one_of(key, ("channel", "route", "sharding", "host", "name", "after"), f"an option of a {kind}")
        name = name or kind
        both = {"channel_id": channel, "is_host_transfer": host or None, "sharding": sharding}
        start = self.op(kind, *operands, shape=shape, name=f"{name}_start", after=after, route=route, **both)
        gives_pair = kind == "recv" and self._when != "before"
        return self.op(f"{kind}-done", start, name=f"{name}_done" if gives_pair else name, **both)

    def call(self, function: Function, *operands: Any, **attributes: Any) -> Instruction:
        """Call a Python function of one parameter per operand, as a computation of its own."""
        return self.op("call", *operands, to_apply=function, **attributes)

    def while_loop(self, condition: Function, body: Function, state: Any, **attributes: Any) -> Instruction:
        """Both functions take the state, which may be a tuple. The body returns the next one."""
        return self.op("while", state, condition=condition, body=body, **attributes)

    def conditional(
        self, selector: Any, branches: Sequence[Function], *operands: Any, **attributes: Any
    ) -> Instruction:
        """A pred[] picks the first of two branches if it is true; an s32[] picks by number.

        Give one operand for each branch, or one for all.
        """
        which = self._here(selector)
        inputs = [self._here(operand) for operand in operands or [()]]
        if len(inputs) == 1:
            inputs *= len(branches)
        named: dict[str, Any] = {"branch_computations": branches}
        if which._shape.element == "pred" and len(branches) == 2:
            named = {"true_computation": branches[0], "false_computation": branches[1]}
        return self.op("conditional", which, *inputs, **named, **attributes)

    def build(self, root: Any = None) -> HloProgram:
        """The module so far. Its result is `root`, or else the last instruction."""
        if root is None and not self._scope.nodes:
            root = ()
        self._scope.root = None if root is None else self._here(root)
        return self._assembled({self._name: self._scope})

    def build_group(self, *devices: Function) -> HloProgram:
        """A group with a module for each device. Each function builds one module's entry, and returns its root."""
        if not devices or self._scope.nodes:
            raise InputError("expected a function for each device, which builds all of that device's instructions")
        entries = [self._traced(function, [], f"device_{n}") for n, function in enumerate(devices)]
        return self._assembled({f"{self._name}_{n}": entry for n, entry in enumerate(entries)})

    def _assembled(self, modules: Mapping[str, Scope]) -> HloProgram:
        lineage = HloLineage()
        assembler = Assembler(lineage, self._when)
        values: dict[Instruction, int] = {}

        def lower(scope: Scope) -> None:
            for callee in (callee for node in scope.nodes for callee in node._callees):
                lower(callee)
            home = assembler.begin(scope.name)
            for node in scope.nodes:
                form = assembler.form(node._opcode, node._texts)
                shape = lineage.shape_number(node._shape)
                operands = [values[operand] for operand in node._operands]
                after = [values[other] for other in node._after]
                lineage.built_ops[node] = assembler.draft.size
                values[node] = lineage.built_values[node] = assembler.add(home, node.name, form, operands, shape, after)
            assembler.close(home, values[scope.root or scope.nodes[-1]], {})

        for number, (name, entry) in enumerate(modules.items()):
            if number:
                assembler.begin_module()
            lower(entry)
            assembler.end_module(entry.name, {NAME: text.quote(name)})
        return assembler.finish()

    def __repr__(self) -> str:
        return f"HloBuilder: {len(self._scope.nodes)} instructions so far in {self._scope.name}"


def _checked_name(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(text.NAME, name, re.ASCII):
        raise InputError(
            f"{name!r} cannot be a name in HLO: expected letters, digits, '_', '.' and '-', a letter first"
        )
    return name


def _parameters(opcode: str, operands: list[Shape], branch: int) -> list[Shape]:
    """What a callee of this opcode takes."""
    if opcode in (*opcodes.CONTROL_FLOW, "fusion"):
        return operands[branch : branch + 1] if opcode == "conditional" else operands
    scalars = [Shape(shape.element) for shape in operands]
    if opcode == "sort":
        return [scalar for scalar in scalars for _ in range(2)]
    return scalars if opcode in ("map", "reduce", "reduce-window") else scalars[:1] * 2
