"""Analyses that a user writes: a rule for one op, or a kernel over arrays. Either gets a why, stages and a picture."""

from collections.abc import Callable, Iterable
from typing import Any

from tfcompkit.ir import kernel as kernels
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.views import Op
from tfcompkit.systems.custom.edges import KINDS, OwnEdges
from tfcompkit.systems.custom.result import Definition, Facts, KernelFacts

EdgeKinds = str | OwnEdges | Iterable[str | OwnEdges]
Decorator = Callable[[Callable[..., Any]], type[Facts]]


def _is_forward(direction: str) -> bool:
    if callable(direction):
        raise InputError('this decorator needs its options: expected such as @tk.rule("forward", start=False)')
    one_of(direction, ("forward", "backward"), "a direction")
    return direction == "forward"


def _kinds(edges: EdgeKinds) -> list[str | OwnEdges]:
    kinds = list(edges) if isinstance(edges, Iterable) and not isinstance(edges, str) else [edges]
    for kind in kinds:
        if not callable(kind):
            one_of(kind, KINDS, "a kind of edge")
    return kinds


def _analysis(base: type[Facts], written: Callable[..., Any], definition: Definition) -> type[Facts]:
    """A class of result, with the name and the docstring of the function that the user wrote."""
    name = getattr(written, "__name__", "analysis").strip("<>")
    members = {
        "name": name,
        "title": name.replace("_", " ").capitalize(),
        "definition": definition,
        "__doc__": written.__doc__,
        "__module__": written.__module__,
    }
    return type(name, (base,), members)


def rule(
    direction: str, *, start: Any, edges: EdgeKinds = "data", arguments: bool = False, returns: bool = False
) -> Decorator:
    """Make a dataflow analysis from a function that gives one op's fact.

    The function takes the op and a dict of its neighbours' facts: those of the ops before it if `direction` is
    "forward", and of those after it if "backward". Every fact begins as `start`, and the rule is applied until none
    changes. Calls are not looked into. The function's docstring becomes the rule that `why` cites.

    `edges` says what makes a neighbour: any of "data", "control", "effects", "order" (each op and the next in its
    function or region), and functions of your own that take the program and give pairs of ops. With `arguments` the
    rule is also applied to each argument, which is a `Value`; with `returns`, to the op that ends a function or region.

    >>> import tfcompkit as tk
    >>> @tk.rule("forward", start=False)
    ... def random(op, before):
    ...     return "Random" in op.type or any(before.values())
    >>> g = tk.Builder()
    >>> noise = g.RandomUniform([2], name="noise")
    >>> random(g.build(g.Neg(noise, name="negated"))).why("negated").summary
    'random gives negated True, which goes back to noise.'
    """
    is_forward = _is_forward(direction)
    kinds = _kinds(edges)

    def decorate(function: Callable[..., Any]) -> type[Facts]:
        return _analysis(Facts, function, Definition(function, is_forward, start, kinds, arguments, returns))

    return decorate


def kernel(
    direction: str, *, start: Any, edges: EdgeKinds = "data", seed: Callable[[Op], Any] | None = None
) -> Decorator:
    """Like `rule`, but for a function over arrays, which numba compiles when a program is large.

    Ops are numbered as in `program.ops`. The function takes four arrays. The neighbours of op i are
    `neighbours[offsets[i]:offsets[i + 1]]`. `facts` holds `seed(op)` for each op, or else `start`, and the function
    changes it in place. For `why`, it may note in `because[i]` which neighbour decided op i's fact.

    >>> import tfcompkit as tk
    >>> @tk.kernel("forward", start=0)
    ... def depth(offsets, neighbours, facts, because):
    ...     for op in range(len(facts)):
    ...         for other in neighbours[offsets[op] : offsets[op + 1]]:
    ...             if facts[other] + 1 > facts[op]:
    ...                 facts[op], because[op] = facts[other] + 1, other
    >>> g = tk.Builder()
    >>> depth(g.build(g.Neg(g.Abs(g.Exp(g.arg("x"))))))["Neg"]
    2
    """
    is_forward = _is_forward(direction)
    kinds = _kinds(edges)

    def decorate(function: Callable[..., Any]) -> type[Facts]:
        compiled = kernels.kernel(function, cache=False)
        return _analysis(KernelFacts, function, Definition(compiled, is_forward, start, kinds, seed=seed))

    return decorate
