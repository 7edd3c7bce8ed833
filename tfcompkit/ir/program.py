"""Program: an immutable module of functions, with the facts that its ops are judged by."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

from tfcompkit.ir import edits, lookup, placement, queries, registry
from tfcompkit.ir.arrays import Ints, Ragged, where
from tfcompkit.ir.dialect_edits import DialectEdits
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.facts import LANDMARKS, Facts
from tfcompkit.ir.graph import Graph
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.rewriter import Rewriter
from tfcompkit.ir.structure import Structure
from tfcompkit.ir.views import Op, Value


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """A module of TensorFlow functions, from `load` or a `Builder`. Every edit returns a new program.

    Wherever an op is asked for, give an `Op` of any version of the program, a node from its builder, the op's name,
    a value as the file writes it ("%3"), or "line 12".

    >>> import tfcompkit as tk
    >>> program = tk.example("tpu_embedding.flat")
    >>> enqueue = program.find("EnqueueTPUEmbeddingIntegerBatch")[0]
    >>> moved = program.with_attr(enqueue, device_ordinal=7)
    >>> program[enqueue].attrs["device_ordinal"], moved[enqueue].attrs["device_ordinal"]
    (0, 7)
    """

    structure: Structure  # its ops, blocks and values, in columns
    attribute_sets: Ints  # per op, a number in the lineage's list of attribute sets
    facts: Facts = field(default_factory=Facts)  # its landmarks, and the user's changes to what ops declare
    cache: dict[object, Any] = field(default_factory=dict, init=False)  # what has been worked out from the other three
    dialect_edits: ClassVar[type[DialectEdits]] = DialectEdits

    @cached_property
    def graph(self) -> Graph:
        """Its nodes and edges as arrays, for kernels."""
        return Graph(self)

    @property
    def ops(self) -> list[Op]:
        """The ops that do work, in order: all but modules, functions, graphs, islands and their terminators."""
        return [Op(self, op) for op in self.graph.nodes.tolist()]

    @property
    def functions(self) -> list[Op]:
        return [Op(self, op) for op in where(self.structure.is_a(FUNCTION)).tolist()]

    @property
    def module(self) -> Op:
        """The op that holds all others."""
        return Op(self, len(self.structure) - 1)

    @property
    def dialect(self) -> str:
        """Either "tf" or "hlo"."""
        return self.structure.lineage.dialect

    def _usual_name(self, name: str) -> str:
        return name

    def find_callees(self) -> Ragged:
        """Work out `graph.callees`, which each dialect names in its own way.

        >>> import tfcompkit as tk
        >>> len(tk.example("mlp_adam.flat").find_callees().items)
        0
        """
        return queries.callees_by_symbol(self)

    @property
    def file(self) -> str | None:
        """The name of what it was loaded from."""
        source = self.structure.lineage.source
        return source.name if source else None

    def __getitem__(self, op: object) -> Op:
        return Op(self, lookup.op_row(self, op))

    def __contains__(self, op: object) -> bool:
        try:
            lookup.op_row(self, op)
        except ValueError:
            return False
        return True

    __iter__ = None  # without this, Python would iterate by calling __getitem__ with numbers

    def value(self, value: object) -> Value:
        """An argument by its name, an op's first result, or "name:2" for its third.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> program.value("x"), program.value("a").type
        (x, 'tensor<*xf32>')
        """
        return Value(self, lookup.value_number(self, value))

    def find(self, op_type: str) -> list[Op]:
        """All ops of a type, such as "ReadVariableOp".

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> program.find("Abs")
        [b]
        """
        return [Op(self, op) for op in where(self.structure.is_a(edits.known_type(self, op_type))).tolist()]

    def landmark(self, name: str) -> str:
        """Where this program stands: "before" or "after" the landmark change, or "today".

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> program.landmark("effects")
        'today'
        """
        one_of(name, LANDMARKS, "a landmark")
        return self.facts.when(name)

    def with_landmark(self, name: str, when: str) -> Program:
        """Judge the program as TensorFlow did just "before" or just "after" a landmark change, or does "today".

        The landmark "effects" is the December 2021 change to embedding effects, which brought MustExecute.
        "consts" is the March 2020 change to const analysis: "before" it calls were not looked into, "naive" looks into
        them with no cache, and "cached" is the change itself, which is how things stand today.
        "bridge" is the January 2021 change that spares a graph the trip through MLIR where there is no TPU.

        >>> import tfcompkit as tk
        >>> model = tk.example("tpu_embedding.flat")
        >>> tk.effects(model.with_landmark("effects", "before")).edges
        []
        """
        return replace(self, facts=self.facts.with_landmark(name, when))

    def with_facts(self, target: object, /, **facts: Any) -> Program:
        """Change what one op declares, or all ops of a type if `target` is a type's name.

        `must_execute`: True or False. `effects`: a list such as `["read TPUEmbedding", "write Variable operand 0"]`,
        `[]` for none, or `"unknown"`. `instance`: the rule that splits a resource kind into separate resources.
        `handle`: whether the resources that the op returns are "fresh" or "named". `const_inputs`: the names of the
        inputs that XLA needs at compile time. `metadata`: whether the op reads only its input's shape.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), form="flat")
        >>> program.with_facts("a", effects=["write Stack"])["a"].facts.effects
        ('write Stack',)
        """
        return edits.with_facts(self, edits.facts_target(self, target), facts)

    def with_op_type(self, name: str, /, **facts: Any) -> Program:
        """Declare an op type that TensorFlow does not have, with facts as for `with_facts`.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> program.with_op_type("Beep", must_execute=True).with_op("Beep", name="beep")["beep"].facts.must_execute
        True
        """
        return edits.with_facts(queries.checked(self), registry.new_type(name), facts)

    def with_resource_kind(self, name: str, *, lone: bool = False) -> Program:
        """Declare a kind of resource. A `lone` one, like Send, is not ordered against ops of unknown effect.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> logging = program.with_resource_kind("Log")
        >>> logging.with_facts("a", effects=["write Log"]).with_facts("b", effects=["read Log"])["b"].facts.effects
        ('read Log',)
        """
        return replace(queries.checked(self), facts=self.facts.with_kind(name, lone))

    def with_attr(self, op: object, /, **attributes: Any) -> Program:
        """Set attributes of one op. None removes one.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> program.with_attr("a", _note="mine")["a"].attrs
        {'_note': 'mine'}
        """
        return edits.with_attributes(self, lookup.op_row(self, op), attributes)

    def with_device(self, target: object, device: str | None) -> Program:
        """Place an op or an argument, or with None take its device away. A NextIteration's halves go together.

        The device is spelt as for `tf.device`, so "CPU:1" will do.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> program.with_device("a", "/device:TPU:0")["a"].attrs
        {'device': '/device:TPU:0'}
        """
        return placement.with_device(queries.checked(self), target, device)

    def with_colocation(self, op: object, *others: object) -> Program:
        """Make an op share a device with these ops or arguments, and no longer with those that it named before.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a", device="/device:CPU:1"), g.Abs(g.arg("y"), name="b"))
        >>> tk.place(program.with_colocation("b", "a")).device("b")
        'CPU:1'
        """
        return placement.with_colocation(queries.checked(self), op, others)

    def without(self, *ops: object) -> Program:
        """Remove ops, with their control edges. No other op may use their results, and no function return them.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> program.with_fetch("a", False).without("a").ops
        [b]
        """
        rewriter = Rewriter(self)
        rewriter.erase(*ops)
        return rewriter.apply()

    def with_op(self, op_type: str, /, *operands: object, name: str, near: object = None, **attributes: Any) -> Program:
        """Add an op, by default at the end of the main function; `near` puts it in that op's block instead.

        Operands, result `types=` and attributes are as for `Builder.op`.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> program.with_op("AddV2", "a", "b", name="sum")["sum"].inputs
        [a, b]
        """
        if attributes.keys() & {"above", "below"}:
            raise InputError("with_op adds an op at the end of a block: expected near=, or else Rewriter.insert")
        rewriter = Rewriter(self)
        end = None if near is None else edits.end_near(self, near)
        rewriter.insert(op_type, *operands, above=end, name=name or "", **attributes)
        return rewriter.apply()

    def with_operands(self, op: object, operands: Iterable[object]) -> Program:
        """Give an op other data operands. If one is defined later than the op, the op and its users move down.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> program.with_operands("a", ["b"]).ops
        [b, a]
        """
        rewriter = Rewriter(self)
        rewriter.set_operands(op, operands)
        return rewriter.apply()

    def with_control_edge(self, before: object, after: object) -> Program:
        """Make one node of a graph wait for another.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> program.with_control_edge("a", "b")["b"].control_inputs
        [a]
        """
        rewriter = Rewriter(self)
        rewriter.set_control_edge(before, after)
        return rewriter.apply()

    def without_control_edge(self, before: object, after: object) -> Program:
        """Undo `with_control_edge`.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> program.with_control_edge("a", "b").without_control_edge("a", "b")["b"].control_inputs
        []
        """
        rewriter = Rewriter(self)
        rewriter.set_control_edge(before, after, present=False)
        return rewriter.apply()

    def with_fetch(self, op: object, fetched: bool = True) -> Program:
        """Make the function of this op return its results (or, if it has none, wait for it), or stop doing so.

        >>> import tfcompkit as tk
        >>> g = tk.Builder()
        >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
        >>> tk.prune(program.with_fetch("a", False)).pruned
        [a]
        """
        return edits.with_fetch(self, lookup.op_row(self, op), fetched)

    def __repr__(self) -> str:
        count = len(self.graph.nodes)
        functions = self.functions
        size = "1 op" if count == 1 else f"{count:,} ops"
        names = " and ".join(map(repr, functions)) if len(functions) < 3 else f"{len(functions):,} functions"
        parts = [f"Program: {size} in {names or 'no function'}"]
        for name, when in self.facts.landmarks.items():
            parts.append(f"{name}: {when}" if when == "naive" else f"{when} the {name} change")
        return ", ".join(parts)
