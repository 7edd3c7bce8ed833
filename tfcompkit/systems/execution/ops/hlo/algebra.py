"""Linear algebra and Fourier transforms: HLO's own instructions, and the LAPACK routines that JAX calls on a CPU.

Each routine is written for one matrix in double precision, and `_batched` applies it along the leading dimensions.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfcompkit.ir.hlo.inference import Site, require
from tfcompkit.ir.tensors import Array, widened
from tfcompkit.systems.execution.ops.hlo.arrays import Call, Function, Semantics
from tfcompkit.systems.execution.ops.hlo.literals import configured, dtype
from tfcompkit.systems.execution.values import Unknown

Routine = Callable[..., Sequence[Any]]
ROUTINES = ("potrf", "trsm", "getrf", "geqrf", "orgqr", "syevd", "gesdd")
IF_COMPLEX = {"orgqr": "ungqr", "syevd": "heevd"}


def _in_double(array: Array) -> Array:
    return widened(array).astype(complex if array.dtype.kind == "c" else float)


def _batched(site: Site, routine: Routine) -> Function:
    """A routine may give None for a result that is left undefined."""
    batch = site.operands[0].dimensions[:-2]
    shapes = site.written.elements or [site.written]

    def apply(*operands: Array) -> Any:
        results = [np.zeros(shape.dimensions, dtype(shape)) for shape in shapes]
        for place in np.ndindex(*batch):
            parts = routine(*(_in_double(array[place] if array.ndim else array) for array in operands))
            for result, part in zip(results, parts, strict=True):
                result[place] = 0 if part is None else part
        return tuple(results) if site.written.is_tuple else results[0]

    return apply


def _cholesky(a: Array, *, lower: bool) -> tuple[Array, int]:
    """With 0, or the number of the first column that is not positive. The other triangle is left as it was."""
    factor = a if lower else a.T
    for k in range(len(a)):
        factor[k:, k] -= factor[k:, :k] @ factor[k, :k].conj()
        if not factor[k, k].real > 0:
            return a, k + 1
        factor[k:, k] /= np.sqrt(factor[k, k].real)
    return a, 0


def _cholesky_instruction(site: Site, _: Call) -> Function:
    lower = site.texts.get("lower") == "true"

    def factor(a: Array) -> list[Array]:
        result, failure = _cholesky(a, lower=lower)
        if failure:
            return [np.full_like(a, np.nan)]
        return [np.tril(result) if lower else np.triu(result)]

    return _batched(site, factor)


def _solve(a: Array, b: Array, scale: Any = 1, *, left: bool, lower: bool, unit: bool, transpose: str) -> list[Array]:
    """By substitution. `transpose` is LAPACK's letter: N for none, T, or C for the conjugate."""
    if transpose == "C":
        a = a.conj()
    if (transpose != "N") == left:  # x a = b is solved as its transpose
        a = a.T
        lower = not lower
    x = scale * (b if left else b.T)
    for k in range(len(a)) if lower else reversed(range(len(a))):
        solved = slice(k) if lower else slice(k + 1, None)
        x[k] = (x[k] - a[k, solved] @ x[solved]) / (1 if unit else a[k, k])
    return [x if left else x.T]


def _triangular_solve(site: Site, _: Call) -> Function:
    left, lower, unit = (site.texts.get(key) == "true" for key in ("left_side", "lower", "unit_diagonal"))
    transpose = {"TRANSPOSE": "T", "ADJOINT": "C"}.get(site.texts.get("transpose_a", ""), "N")
    return _batched(site, partial(_solve, left=left, lower=lower, unit=unit, transpose=transpose))


def _lu(a: Array) -> tuple[Array, list[int], int]:
    """Both factors in one matrix, the row that each was swapped with, and the first zero pivot. They count from 1."""
    pivots = []
    for k in range(min(a.shape)):
        pivot = k + int(np.argmax(abs(a[k:, k].real) + abs(a[k:, k].imag)))
        pivots.append(pivot + 1)
        a[[k, pivot]] = a[[pivot, k]]
        a[k + 1 :, k] /= a[k, k] or 1
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a, pivots, next((k for k, entry in enumerate(a.diagonal(), 1) if not entry), 0)


def _reflectors(a: Array) -> tuple[Array, Array]:
    transposed, scales = np.linalg.qr(a, "raw")
    return transposed.T, scales


def _product_of_reflectors(a: Array, scales: Array) -> list[Array]:
    product = np.eye(*a.shape, dtype=a.dtype)
    vectors = np.tril(a, -1) + product
    for vector, scale in reversed(list(zip(vectors.T, scales))):
        product -= scale * np.outer(vector, vector.conj() @ product)
    return [product]


def _check_finite(a: Array) -> None:
    if not np.isfinite(a).all():
        raise Unknown("which decomposes a matrix that is not finite. Each library treats those in its own way")


def _eigh(a: Array, *, lower: bool) -> tuple[Array, Array, int]:
    _check_finite(a)
    values, vectors = np.linalg.eigh(a, "L" if lower else "U")
    return vectors, values, 0


def _svd(a: Array, *, mode: str) -> tuple[Any, ...]:
    _check_finite(a)
    left, values, right = np.linalg.svd(a, full_matrices=mode == "A")
    return (None, values, None, None, 0) if mode == "N" else (None, values, left, right, 0)


def _lapack(name: str, site: Site, _: Call) -> Function:
    def letter(key: str) -> str:
        return chr(configured(site, key) % 128)

    routine: Routine
    if name == "potrf":
        routine = partial(_cholesky, lower=letter("uplo") == "L")
    elif name == "trsm":
        triangle = partial(_solve, lower=letter("uplo") == "L", unit=letter("diag") == "U")
        routine = partial(triangle, left=letter("side") == "L", transpose=letter("trans_x"))
    elif name == "syevd":
        routine = partial(_eigh, lower=letter("uplo") == "L")
    elif name == "gesdd":
        routine = partial(_svd, mode=letter("mode"))
    elif name == "orgqr":
        routine = _product_of_reflectors
    else:
        routine = _lu if name == "getrf" else _reflectors
    return _batched(site, routine)


def _fft(site: Site, _: Call) -> Function:
    kind = site.texts.get("fft_type", "")
    require(re.fullmatch("I?R?FFT", kind), f"fft_type is {kind}: expected FFT, IFFT, RFFT or IRFFT")
    transform = getattr(np.fft, f"{kind.lower()}n")
    lengths = site.numbers("fft_length")
    return lambda a: transform(_in_double(a), lengths, range(-len(lengths), 0)).astype(dtype(site.written))


ALGEBRA: dict[str, Semantics] = {
    "cholesky": _cholesky_instruction,
    "triangular-solve": _triangular_solve,
    "fft": _fft,
    **{f"lapack_{real}{name}_ffi": partial(_lapack, name) for name in ROUTINES for real in "sd"},
    **{f"lapack_{kind}{IF_COMPLEX.get(name, name)}_ffi": partial(_lapack, name) for name in ROUTINES for kind in "cz"},
}
