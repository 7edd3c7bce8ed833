"""The one list of checks. Each is a function in a file of its own, which gives the faults of a compiled function."""

from collections.abc import Callable, Iterable

from tfcompkit.systems.jit.compiled import Compiled
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.late_constants import late_constants

# By the words in which the verdict says what was checked.
CHECKS: dict[str, Callable[[Compiled], Iterable[Fault]]] = {
    "compile-time constants": late_constants,
}
