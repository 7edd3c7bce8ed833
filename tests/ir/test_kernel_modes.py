import numpy as np

from tfcompkit.ir.kernel import Ragged, kernel, ragged, row


@kernel
def mark(lists):
    found = Ragged(np.full(3, 0, np.int32), lists.hi, lists.items)
    for item in row(lists, 0):
        found.lo[item] = 7
    return found


def test_a_kernel_may_write_to_the_arrays_of_a_tuple_that_it_built(either_mode):
    assert mark(ragged([[1]])).lo.tolist() == [0, 7, 0]
