"""The inputs and the variables' first values that a run was given."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfcompkit.ir import tensors
from tfcompkit.ir.arrays import where
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.execution.ops.tf.arrays import declared_sizes
from tfcompkit.systems.execution.options import Options, by_name, check_names
from tfcompkit.systems.execution.plans import variables
from tfcompkit.systems.execution.plans.dependencies import VARIABLES, Plans
from tfcompkit.systems.execution.tf.state import Handle
from tfcompkit.systems.execution.values import Skipped, given_array

Held = tuple[np.dtype[Any] | None, tuple[Any, ...] | None]  # the dtype and the shape of a variable, if they are stated


class Feeds:
    def __init__(self, plans: Plans, options: Options) -> None:
        self.plans = plans
        self.options = options
        self.program = program = plans.program
        self._passed = variables.passed_in(program, plans.main, plans.arguments)
        self.held = {name: _held(Value(program, value).type) for value, name in self._passed.items()}
        for op in where(program.structure.is_a(*VARIABLES)).tolist():
            self.held[variables.made_by(program, op)] = _declared(Op(program, op))
        fed = [Value(program, value) for value in plans.arguments if value not in self._passed]
        self.types = {value.name: value.type for value in fed}  # of the inputs
        for kind in ("Placeholder", "PlaceholderWithDefault"):
            self.types |= {op.name: op.results[0].type for op in program.find(kind)}
        self.inputs = self._named_inputs()
        if isinstance(options.variables, Mapping):
            check_names(options.variables, self.held, "variable")

    def _named_inputs(self) -> Mapping[str, Any]:
        program = self.program
        given = self.options.inputs
        names = list(self.types)
        if given is None or isinstance(given, Mapping):
            check_names(given or {}, names, "input")
            return given or {}
        if isinstance(given, list | tuple) and len(given) < len(names):  # such as for a SavedModel's saver_filename
            plan = self.plans.plan(self.plans.top)
            used = {value for node in (*plan.nodes, plan.end) for value in plan.inputs[node]}
            unused = {Value(program, value).name for value in self.plans.arguments if value not in used}
            names = [name for name in names if name not in unused]
        return by_name(given, names)

    def input(self, name: str, value: int) -> Any:
        if name not in self.inputs:
            return Skipped(self.plans.main, f"{name}, an input that was not given", "inputs", name)
        return given_array(self.inputs[name], *tensors.described(Value(self.program, value).type), f"the input {name}")

    def arguments(self) -> dict[int, Any]:
        found = {}
        for value in self.plans.arguments:
            if value in self._passed:
                found[value] = self.handle(self._passed[value], variables.is_reference(self.program, value))
            else:
                found[value] = self.input(Value(self.program, value).name, value)
        return found

    def handle(self, name: str, is_reference: bool) -> Handle:
        return Handle(name, is_reference, *self.held[name])

    def initial(self, handle: Handle) -> Any:
        """A variable's value before its first write, or None."""
        given = self.options.variables
        if isinstance(given, Mapping):
            given = given.get(handle.name)
        if given is None:
            is_set_elsewhere = handle.name in self._passed.values() or self.options.compute == "control"
            return handle.without_value() if is_set_elsewhere else None
        dtype, sizes = self.held[handle.name]
        array = given_array(given, dtype, None, f"the variable {handle.name}")
        return np.broadcast_to(array, sizes) if sizes and not array.ndim else array


def _held(value_type: str) -> Held:
    _, resource, inside = value_type.partition("!tf_type.resource")
    return tensors.described(inside[1:-2] if resource else value_type)


def _declared(variable: Op) -> Held:
    """A reference variable's shape is in its attribute, and need not be in its type."""
    dtype, sizes = _held(variable.results[0].type)
    written = declared_sizes(variable.attrs.get("shape", "<*>"))
    return dtype, written if sizes is None and written is not None and None not in written else sizes
