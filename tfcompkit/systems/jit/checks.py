"""The one list of checks. Each is a function in a file of its own, which gives the faults of a compiled function."""

from collections.abc import Callable, Iterable

from tfcompkit.systems.jit import boundary, changing_shapes, ignored, lists
from tfcompkit.systems.jit.compiled import Compiled
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.indices import unproved_indices
from tfcompkit.systems.jit.late_constants import late_constants
from tfcompkit.systems.jit.misfits import misfits
from tfcompkit.systems.jit.missing_kernels import missing_kernels
from tfcompkit.systems.jit.refused_options import refused_options
from tfcompkit.systems.jit.varying_sizes import varying_sizes

# By the words in which the verdict says what was checked.
CHECKS: dict[str, Callable[[Compiled], Iterable[Fault]]] = {
    "kernels and their dtypes": missing_kernels,
    "kernels' options": refused_options,
    "compile-time constants": late_constants,
    "varying sizes": varying_sizes,
    "shapes that cannot fit": misfits,
    "indices": unproved_indices,
    "shapes that change": changing_shapes.changing_shapes,
    "lists": lists.unfit_lists,
    "the boundary": boundary.crossings,
    "dropped checks": ignored.dropped_checks,
    "seeds": ignored.ignored_seeds,
}
