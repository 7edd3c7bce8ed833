"""The report, the upload control, and the kernels that the lessons show."""

import pytest

import tfcompkit as tk
from tests.programs import swap, training_step


@pytest.mark.parametrize("example", tk.examples())
def test_every_example_has_a_report_with_nothing_skipped(example):
    assert [row for row in tk.report(tk.example(example)).rows() if row["status"] == "skipped"] == []


def test_a_report_names_the_fault():
    assert tk.report(training_step()).faults == []
    assert "device 0 waits for device 1" in tk.report(swap()).faults[0]
    assert "random_uniform" in tk.report(tk.example("mask_random_lengths.graphdef")).faults[0]


def test_a_bad_upload_is_explained_and_leaves_nothing_of_the_last_file():
    control = tk.upload()

    def pick(name, text):
        data = text.encode()
        for part in (data[:5], data[5:]):
            control._receive({"id": 1, "name": name, "size": len(data)}, [memoryview(part)])

    with pytest.raises(tk.InputError, match="no file has been opened"):
        control.program  # noqa: B018
    pick("step.mlir", tk.to_mlir(training_step()))
    assert control.children[-1].program is control.program
    pick("<b>.mlir", "func.func @f(")
    assert "&lt;b&gt;.mlir:1:14: expected" in control._status.value
    assert len(control.children) == 1
    with pytest.raises(tk.InputError, match="was not opened"):
        control.program  # noqa: B018
