import numpy as np

from tfcompkit.formats.numbering import first_alike
from tfcompkit.ir.arrays import Ragged, grouped, ints, is_among, paired, ragged, row, take
from tfcompkit.ir.kernel import kernel


@kernel
def mark(lists):
    found = Ragged(np.full(3, 0, np.int32), lists.hi, lists.items)
    for item in row(lists, 0):
        found.lo[item] = 7
    return found


def test_a_kernel_may_write_to_the_arrays_of_a_tuple_that_it_built(either_mode):
    assert mark(ragged([[1]])).lo.tolist() == [0, 7, 0]


def test_array_helpers_agree_with_numpy(either_mode):
    rng = np.random.default_rng(1)
    for size in range(1, 40):
        column = ints(rng.integers(0, 9, size))
        places = ints(rng.integers(-1, size, 2 * size))
        assert np.array_equal(take(column, places), column[places])
        assert np.array_equal(is_among(places, column[1:]), np.isin(places, column[1:]))
        lists = grouped(places, size)
        for key in range(size):
            assert np.array_equal(row(lists, key), np.flatnonzero(places == key))


def test_lists_are_paired_as_far_as_both_go(either_mode):
    first, second = ragged([[1, 2, 3], [], [4]]), ragged([[7, 8], [9]])
    lefts, rights = paired(first, ints([0, 1, 2, 0, 0]), second, ints([0, 0, 0, 1, 0]))
    assert [*zip(lefts, rights)] == [(1, 7), (2, 8), (4, 7), (1, 9), (1, 7), (2, 8)]


def test_each_row_of_a_table_finds_the_first_that_equals_it(either_mode):
    rng = np.random.default_rng(2)
    for size in range(40):
        columns = ints(rng.integers(-1, 2, size)), rng.integers(0, 2, size) << 40, rng.integers(0, 2, size) > 0
        rows = [*zip(*columns)]
        assert first_alike(*columns).tolist() == [*map(rows.index, rows)]
        assert first_alike(columns[0]).tolist() == [*map(columns[0].tolist().index, columns[0])]
