"""The result of shape inference."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

from tfcompkit.explain.marks import Marks, flags_of
from tfcompkit.explain.result import PRINTED, Finding, Reason, Result, Thing
from tfcompkit.explain.why import Why, counted, report
from tfcompkit.ir import lookup
from tfcompkit.ir.arrays import row
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.op_types import MERGE
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import per_program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.constants.result import chosen_function
from tfcompkit.systems.shapes import declared, why
from tfcompkit.systems.shapes.known import UNKNOWN, Known, Shape, differ, join, shape_text
from tfcompkit.systems.shapes.rule import RUN_ONCE, Frame, infer

Given = Mapping[Any, Sequence[int | None]]


class Shapes(Result):
    """Each op's shapes follow from those of its inputs; where calls, branches or trips differ, a size is unknown.

    `result[value]` is a shape, with None for an unknown size or rank. `misfits` has the ops whose inputs cannot fit.
    """

    dialects = ("tf",)
    notes_results = True
    of_unknown_op = "only the shapes that it declares are known"
    rows_key = "tensors"

    def __init__(self, program: Program, given: Given | None = None, function: object = None) -> None:
        super().__init__(program)
        self._frames: list[Frame] = []
        if program.graph.entry >= 0 or given or function is not None:
            entry = chosen_function(program, function)
            self._frames = infer(program, entry.index, _arguments(entry, given or {})).reached()
        reached = {frame.block for frame in self._frames}
        called = [inner for main in self._frames[:1] for frames in main.inner.values() for inner in frames]
        by_pruned_ops = [frame for inner in called if inner.block not in reached for frame in inner.reached()]
        self._frames += [frame for frame in dict.fromkeys(by_pruned_ops) if frame.block not in reached]
        reached.update(frame.block for frame in self._frames)
        for other in program.graph.function_order[::-1].tolist():
            if program.structure.body(other) not in reached and program.structure.body(other) >= 0:
                frames = infer(program, other).reached()
                self._frames += [frame for frame in frames if frame.block not in reached]
                reached.update(frame.block for frame in frames)

    @cached_property
    def _known(self) -> dict[int, Known]:
        options = defaultdict[int, list[Known]](list)
        for frame in self._frames:
            for value, known in frame.known.items():
                options[value].append(known)
        return {value: join(knowns) for value, knowns in options.items()}

    def _of(self, value: object) -> Known:
        number = lookup.value_number(self.program, value, self._near(value))
        return self._known.get(int(self.program.graph.origin[number]), UNKNOWN)

    def _near(self, value: object) -> int:
        """A name means an argument of the function that was asked about, if it has one of that name."""
        if not isinstance(value, str) or not self._frames:
            return -1
        function = Op(self.program, self._frames[0].function)
        return function.index if any(one.name == value for one in function.regions[0][0].arguments) else -1

    def __getitem__(self, value: object) -> Shape:
        return self._of(value).shape

    __iter__ = None  # without this, Python would iterate by calling __getitem__ with numbers

    def element_shape(self, value: object) -> Shape:
        """The shape of a variable, or of a TensorList's elements, given its handle."""
        return self._of(value).element_shape

    def constant(self, value: object) -> Any:
        """A small integer tensor as a number or nested lists, with None for what is known only at run time."""
        known = self._of(value)
        return None if known.array is None or (known.values is None and known.size) else known.array.tolist()

    @cached_property
    def findings(self) -> Sequence[Finding]:
        """A misfit is a fault if its op is sure to be reached, and a warning inside a branch or a loop."""
        certain = set(self._frames[:1])
        found: dict[int, Finding] = {}
        for frame in self._frames:
            is_certain = frame in certain and not any(Op(self.program, op).type == MERGE for op in frame.branches)
            if is_certain:
                certain.update(frames[0] for op, frames in frame.inner.items() if Op(self.program, op).type in RUN_ONCE)
            for index in frame.misfits:
                op = Op(self.program, index)
                if index not in found or is_certain:
                    text = why.misfit(frame, op)
                    row = {"op": op.name, "type": op.type, "misfit": text}
                    found[index] = Finding(text, [op], row, "fault" if is_certain else "warning")
        return list(found.values())

    @property
    def misfits(self) -> list[Op]:
        return [op for finding in self.findings for op in finding.things if isinstance(op, Op)]

    @property
    def heading(self) -> str:
        known = sum(one.size is not None for one in self._known.values())
        words = f"{known:,} of {counted(len(self._known), 'tensor')} fully known"
        return f"{words}; the inputs of {counted(len(self.findings), 'op')} cannot fit" if self.findings else words

    def fact(self, op: Op) -> str:
        results = row(self.program.structure.results, op.index).tolist()
        knowns = [self._known[value] for value in results if value in self._known]
        return ", ".join(map(why.described, knowns))

    def note(self, op: Op) -> str:
        return "" if op.type == "tf.Const" else self.fact(op)

    def argument_note(self, argument: Value) -> str:
        return why.described(self._known[argument.index]) if argument.index in self._known else ""

    def rows(self) -> list[dict[str, object]]:
        values = [Value(self.program, value) for value in sorted(self._known)]
        return [{"function": str(value.function), "tensor": value.name, "shape": self[value]} for value in values]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"misfits": [dict(finding.row) for finding in self.findings]}

    def lines(self) -> Iterator[str]:
        """One for each tensor, by function, starting with the one that was asked about."""
        for index, known in self._known.items():
            yield f"{Value(self.program, index)}: {why.described(known)}"

    def __repr__(self) -> str:
        lines = [finding.text for finding in self.findings[:PRINTED]]
        if lines:
            return report(f"{self.title}: {self.heading}", lines, len(self.findings), self.warnings[:5])
        lines = list(islice(self.lines(), PRINTED))
        return report(f"{self.title}: {self.heading}", lines, len(self._known), self.warnings[:5])

    def thing(self, reference: object) -> Thing:
        """A `Value`, "split:1" or "%3#1" means that one result of its op."""
        thing = super().thing(reference)
        is_numbered = isinstance(reference, str) and reference != thing.name and re.search(r"[:#]\d+$", reference)
        if isinstance(thing, Op) and (is_numbered or isinstance(reference, Value)):
            value = Value(self.program, lookup.value_number(self.program, reference))
            return why.step_of(value) if value.is_data else thing
        return thing

    def explain(self, *things: Thing) -> Why:
        """The chain goes from value to value, and its path has their ops."""
        found = super().explain(*things)
        return replace(found, path=[one if isinstance(one, Op) else one.op or one for one in found.path])

    def because(self, thing: Thing) -> Reason:
        return why.because(self._frames, self._of, thing)

    def marks(self) -> Marks:
        return Marks({"fault": flags_of(self.program, self.misfits)})


def _arguments(function: Op, given: Given) -> list[Known]:
    """What the user says of a function's arguments. For a handle, that is the shape of its variable."""
    if not isinstance(given, Mapping):
        raise InputError(f"{given!r} names no arguments: expected a dict such as {{'x': (8, 4)}}")
    program = function.program
    arguments = dict.fromkeys(
        row(program.structure.arguments, program.structure.body(function.index)).tolist(), UNKNOWN
    )
    for name, sizes in given.items():
        value = Value(program, lookup.value_number(program, name, function.index))
        if value.index not in arguments:
            raise InputError(f"{value} cannot be given a shape: expected an argument of {function}")
        if not isinstance(sizes, tuple | list) or not all(
            one is None or (type(one) is int and one >= 0) for one in sizes
        ):
            raise InputError(f"{sizes!r} is no shape for {value}: expected sizes or None, such as (None, 4)")
        stated = declared.typed(UNKNOWN, value.type)
        is_handle = program.structure.is_resource[value.index]
        if differ(stated.element_shape if is_handle else stated.shape, tuple(sizes)):
            raise InputError(f"{value} cannot be {shape_text(tuple(sizes))}: its type is {value.type}")
        arguments[value.index] = Known((), item=Known(tuple(sizes))) if is_handle else Known(tuple(sizes))
    return list(arguments.values()) if given else []


usual_shapes = per_program(Shapes)


def shapes(program: Program, given: Given | None = None, *, function: object = None) -> Shapes:
    """Infer the shape of every tensor, and find the ops whose inputs cannot fit.

    `given` has shapes for arguments of the main function, or of `function`; for a variable, the shape of its value.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> y = g.MatMul(g.arg("x", "tensor<?x4xf32>"), g.arg("w", "tensor<4x3xf32>"), name="y")
    >>> program = g.build(y)
    >>> tk.shapes(program)[y], tk.shapes(program, {"x": (8, 4)})["y"]
    ((None, 3), (8, 3))
    """
    return Shapes(program, given, function)
