"""The check of kernels looks once at each kind of op."""

import tfcompkit as tk


def test_a_kernel_for_one_dtype_does_not_vouch_for_another():
    g = tk.Builder()
    arguments = [g.arg(f"x{n}", dtype) for n, dtype in enumerate(["float32", "string", "float32", "string"])]
    sums = [g.Add(x, x, name=f"sum{n}") for n, x in enumerate(arguments)]
    faults = tk.diagnose(g.build(*sums)).faults
    assert sorted(fault.node for fault in faults if fault.op.type == "tf.Add") == ["sum1", "sum3"]
