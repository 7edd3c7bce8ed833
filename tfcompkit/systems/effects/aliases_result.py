"""The result of resource alias analysis."""

from collections.abc import Sequence
from functools import cached_property

from tfcompkit.explain.result import Finding, Lazy, Result
from tfcompkit.explain.why import counted
from tfcompkit.ir.arrays import Ints, row, where
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.effects.aliases import UNKNOWN, possible_resources
from tfcompkit.systems.effects.blind_spots import seen


class Aliases(Result):
    """A handle stands for the resource that it introduces, or for those of the handles that it comes from."""

    dialects = ("tf",)
    of_unknown_op = "a handle that it gives may be any resource"

    def __init__(self, program: Program, as_tensorflow: bool = False) -> None:
        super().__init__(program)
        self._resources = possible_resources(seen(program, as_tensorflow=as_tensorflow))

    def _functions(self, values: Ints | int) -> Ints:
        structure = self.program.structure
        return structure.function[structure.owner[structure.home[values]]]

    @cached_property
    def _handles(self) -> Ints:
        structure = self.program.structure
        values = where(structure.is_resource & (structure.home >= 0))
        return values[structure.is_a(FUNCTION)[self._functions(values)]]

    @property
    def handles(self) -> list[Value]:
        """Every value of resource type inside a function."""
        return [Value(self.program, value) for value in self._handles.tolist()]

    def resources(self, handle: object) -> list[Value] | None:
        """The values that introduced the resources which this one may be; None if it may be any."""
        value = self.program.value(handle)
        if not self.program.structure.is_resource[value.index]:
            raise InputError(f"{value} has the type {value.type}: expected a resource handle")
        found = row(self._resources, value.index).tolist()
        return None if UNKNOWN in found else [Value(self.program, resource) for resource in dict.fromkeys(found)]

    def may_alias(self, first: object, second: object) -> bool:
        these = self.resources(first)
        those = self.resources(second)
        return these is None or those is None or not set(these).isdisjoint(those)

    @cached_property
    def findings(self) -> Sequence[Finding]:
        """One for each handle but the result of an island of one op, which repeats that op's."""

        def finding(index: int) -> Finding:
            handle = Value(self.program, index)
            function = Op(self.program, int(self._functions(index)))
            found = self.resources(handle)
            names = "unknown" if found is None else " or ".join(resource.name for resource in found)
            entry = {"function": function.name, "handle": handle.name, "resources": names}
            return Finding(f"{handle.name} is {names}", [handle], entry)

        definers = self.program.structure.definer[self._handles]
        return Lazy(self._handles[(definers < 0) | (self.program.structure.wrapped[definers] == definers)], finding)

    def thing(self, reference: object) -> Value:
        return self.program.value(reference)

    @property
    def heading(self) -> str:
        return counted(len(self.findings), "handle")


def aliases(program: Program, *, as_tensorflow: bool = False) -> Aliases:
    """Find the resources that each handle may stand for. Each function is analysed alone.

    With `as_tensorflow`, a handle that enters a loop's region is a new resource there, and each loop makes a turn.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> v, w = g.variable("v"), g.variable("w")
    >>> copy = g.Identity(v, name="copy")
    >>> found = tk.aliases(g.build())
    >>> found.resources(copy), found.may_alias(copy, w)
    ([v], False)
    """
    return Aliases(program, as_tensorflow)
