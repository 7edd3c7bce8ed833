"""The ops of tf.linalg. Most take a batch of matrices: any leading sizes, then rows and columns."""

from collections import defaultdict

from tfcompkit.systems.shapes.known import (
    Known,
    Misfit,
    Shape,
    Size,
    broadcast,
    chained,
    of_rank,
    same,
    shape_text,
    total,
)
from tfcompkit.systems.shapes.ops.table import rule


def matrices(x: Known, is_transposed: bool = False) -> tuple[Shape, Size, Size]:
    """The batch's shape, the rows and the columns."""
    if x.shape is None:
        return None, None, None
    if len(x.shape) < 2:
        raise Misfit(f"{shape_text(x.shape)} is no matrix")
    rows, columns = x.shape[-2:]
    return (x.shape[:-2], columns, rows) if is_transposed else (x.shape[:-2], rows, columns)


def _least(a: Size, b: Size) -> Size:
    return None if a is None or b is None else min(a, b)


@rule("MatMul SparseMatMul")
def matmul(a: Known, b: Known, *, transpose_a: bool = False, transpose_b: bool = False) -> Shape:
    return batch_matmul(Known(a.sizes(2)), Known(b.sizes(2)), adj_x=transpose_a, adj_y=transpose_b)


@rule("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def batch_matmul(a: Known, b: Known, *, adj_x: bool = False, adj_y: bool = False) -> Shape:
    batch_a, rows, inner_a = matrices(a, adj_x)
    batch_b, inner_b, columns = matrices(b, adj_y)
    same(inner_a, inner_b)
    return chained(broadcast(batch_a, batch_b), (rows, columns))


@rule("Einsum XlaEinsum")
def einsum(*inputs: Known, equation: str = "") -> Shape:
    terms, result = equation.split("->")
    sizes = defaultdict[str, list[Shape]](list)  # by letter; the dot stands for the axes of "..."
    for term, x in zip(terms.split(","), inputs, strict=True):
        before, dots, after = term.partition("...")
        if dots and x.shape is None:
            sizes["."].append(None)
            continue
        shape = x.sizes(max(len(before + after), x.rank or 0) if dots else len(term))
        end = len(shape) - len(after)
        sizes["."].append(shape[len(before) : end])
        for letter, size in zip(before + after, shape[: len(before)] + shape[end:]):
            sizes[letter].append((size,))
    return chained(*(broadcast(*sizes[letter] or [(None,)]) for letter in result.replace("...", ".")))


@rule("Cholesky MatrixInverse MatrixSquareRoot MatrixLogarithm")
def square(x: Known) -> Shape:
    batch, rows, columns = matrices(x)
    return chained(batch, (same(rows, columns),) * 2)


@rule("MatrixDeterminant LogMatrixDeterminant")
def determinant(x: Known) -> Shape:
    return matrices(Known(square(x)))[0]


@rule("MatrixSolve MatrixTriangularSolve")
def solve(x: Known, right: Known) -> Shape:
    return batch_matmul(Known(square(x)), right)


@rule("MatrixSolveLs")
def least_squares(x: Known, right: Known, _regularizer: Known) -> Shape:
    return batch_matmul(x, right, adj_x=True)


@rule("SelfAdjointEigV2 Eig")
def eigen(x: Known, *, compute_v: bool = True) -> list[Shape]:
    shape = square(x)
    return [shape and shape[:-1], shape if compute_v else (0,)]


@rule("Lu")
def lu(x: Known) -> list[Shape]:
    return eigen(x)[::-1]


@rule("Qr")
def qr(x: Known, *, full_matrices: bool = False) -> list[Shape]:
    batch, rows, columns = matrices(x)
    inner = rows if full_matrices else _least(rows, columns)
    return [chained(batch, (rows, inner)), chained(batch, (inner, columns))]


@rule("Svd")
def svd(x: Known, *, compute_uv: bool = True, full_matrices: bool = False) -> list[Shape]:
    batch, rows, columns = matrices(x)
    count = _least(rows, columns)
    sides = [chained(batch, (size, size if full_matrices else count)) for size in (rows, columns)]
    return [chained(batch, (count,)), *(sides if compute_uv else [(0,), (0,)])]


@rule("Diag")
def diag(x: Known) -> Shape:
    return chained(x.shape, x.shape)


@rule("DiagPart")
def diag_part(x: Known) -> Shape:
    return x.shape and x.shape[: len(x.shape) // 2]


@rule("MatrixDiagV2 MatrixDiagV3")
def matrix_diag(x: Known, band: Known, rows: Known, columns: Known, _padding: Known) -> Shape:
    """With neither size given the matrix is square. A size that is left out is the least that holds the band."""
    if not x.shape or not band.numbers:
        return None
    low, high = band.numbers[0], band.numbers[-1]
    least = [total([x.shape[-1], -min(high, 0)]), total([x.shape[-1], max(low, 0)])]
    if rows.number == columns.number == -1 and x.shape[-1] is not None:
        least = [max(size or 0 for size in least)] * 2
    sizes = [size if given.number == -1 else given.number for given, size in zip((rows, columns), least)]
    return (*x.shape[: -1 if low == high else -2], *sizes)


@rule("MatrixDiagPartV2 MatrixDiagPartV3")
def matrix_diag_part(x: Known, band: Known, _padding: Known) -> Shape:
    if not band.numbers:
        return None
    low, high = band.numbers[0], band.numbers[-1]
    batch, rows, columns = matrices(x)
    longest = _least(total([rows, min(high, 0)]), total([columns, -max(low, 0)]))
    return chained(batch, (longest,) if low == high else (high - low + 1, longest))


@rule("SparseTensorDenseMatMul")
def sparse_matmul(
    _indices: Known, _values: Known, shape: Known, b: Known, *, adjoint_a: bool = False, adjoint_b: bool = False
) -> Shape:
    return matmul(Known(shape.as_shape or of_rank(2)), b, transpose_a=adjoint_a, transpose_b=adjoint_b)
