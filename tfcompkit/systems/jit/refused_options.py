"""The check of options: a kernel may refuse attributes that TensorFlow's own takes. Each was tried on a CPU."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tfcompkit.ir.views import Op
from tfcompkit.systems.jit.compiled import Compiled
from tfcompkit.systems.jit.fault import Fault

RULE = "An XLA kernel may do less than TensorFlow's own."


class Refusal(NamedTuple):
    applies: Callable[[Op], object]
    what: str
    fix: str


def _has_other_dtype(op: Op, word: str) -> bool:
    """Whether just one of its input and its result has this word in its dtype's name."""
    return (word in str(op.operands[0].type.dtype)) != (word in str(op.results[0].type.dtype))


def _is_not_plain(op: Op) -> bool:
    plain = {"mode": "MIN_COMBINED", "narrow_range": False, "axis": -1}
    return any(op.attrs.get(key, value) != value for key, value in plain.items())


EXPLICIT_PADDING = Refusal(
    lambda op: op.attrs.get("padding") == "EXPLICIT",
    "explicit padding",
    'Pad with tf.pad and the lowest value first, and pool with padding="VALID".',
)
REFUSALS = {
    "tf.MaxPool": EXPLICIT_PADDING,
    "tf.MaxPoolGrad": EXPLICIT_PADDING,
    "tf.Bitcast": Refusal(
        lambda op: _has_other_dtype(op, "complex"),
        "complex numbers",
        "Use tf.complex, tf.math.real and tf.math.imag.",
    ),
    "tf.Cast": Refusal(
        lambda op: op.attrs.get("Truncate") and _has_other_dtype(op, "float"),
        "Truncate between floats and other numbers",
        "Use tf.cast, which leaves Truncate off.",
    ),
    "tf.Dequantize": Refusal(
        _is_not_plain,
        "an axis, a narrow range or a mode other than MIN_COMBINED",
        "Cast the integers to floats, and multiply by the scale.",
    ),
    "tf.NonMaxSuppressionV4": Refusal(
        lambda op: not op.attrs.get("pad_to_max_output_size"),
        "a result that is not padded",
        "Pass pad_to_max_output_size=True.",
    ),
    "tf.TridiagonalSolve": Refusal(
        lambda op: op.attrs.get("partial_pivoting", True),
        "pivoting",
        "Pass partial_pivoting=False, if the matrix is diagonally dominant.",
    ),
}


def refused_options(compiled: Compiled) -> Iterator[Fault]:
    """The ops whose kernels refuse what is asked of them."""
    for site in compiled.sites(*REFUSALS):
        refusal = REFUSALS[site.op.type]
        if site.op.operands and site.op.results and refusal.applies(site.op):
            problem = f"XLA's kernel for {site.title} refuses {refusal.what}."
            yield site.fault("option", problem, refusal.fix, rule=RULE)
