"""The check of what XLA compiles and ignores: assertions, checks for NaN, and the seeds of random ops."""

from collections.abc import Iterator

from tfcompkit.explain.why import Step
from tfcompkit.ir.op_types import tf_types
from tfcompkit.systems.jit.compiled import Compiled
from tfcompkit.systems.jit.fault import Fault

# For each: what goes unnoticed, and the fix.
DROPPED = {
    "tf.Assert": ("a false condition", "Return the condition, and assert it outside the compiled function."),
    "tf.CheckNumerics": ("a NaN or an infinity", "Return the value, and check it outside the compiled function."),
}
SEEDED = tf_types("Multinomial RandomShuffle RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal")


def dropped_checks(compiled: Compiled) -> Iterator[Fault]:
    """The ops whose kernels do nothing."""
    for site in compiled.sites(*DROPPED):
        unnoticed, fix = DROPPED[site.op.type]
        problem = f"XLA drops {site.node}, so {unnoticed} raises no error."
        rule = "Compiled code cannot stop with an error."
        steps = [Step(f"the kernel for {site.op.type.removeprefix('tf.')} checks nothing", site.op)]
        yield site._replace(doubt="").fault("dropped check", problem, fix, rule=rule, silent=True, steps=steps)


def ignored_seeds(compiled: Compiled) -> Iterator[Fault]:
    """The random ops that have a seed, of their own or from tf.random.set_seed."""
    for site in compiled.sites(*SEEDED):
        if site.op.attrs.get("seed") or site.op.attrs.get("seed2"):
            yield site._replace(doubt="").fault(
                "ignored seed",
                f"XLA ignores the seed of {site.node}, so the same seed does not give the same numbers.",
                "Use a stateless op, such as tf.random.stateless_uniform, which takes its seed as an input.",
                rule="XLA draws all of a function's random numbers from one generator of its own.",
                silent=True,
                steps=[Step(f"{site.op} has a seed, of its own or from tf.random.set_seed", site.op)],
            )
