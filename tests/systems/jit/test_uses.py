"""Diagnosis beside what TensorFlow 2.22 did with ordinary uses, and with each fix. See tests/reference/jit_uses.py."""

import gzip
import json

import pytest

import tfcompkit as tk
from tests.programs import GRAPHS
from tfcompkit.cli import main
from tfcompkit.systems.jit import elements, kernel_fixes, late_constants, refused_options, varying_sizes


def recorded(name):
    return [json.loads(line) for line in gzip.decompress((GRAPHS / f"jit/{name}.jsonl.gz").read_bytes()).splitlines()]


USES = {use["name"]: use for use in recorded("uses")}
FIXES = {case["fix"]: case for case in recorded("fixes")}


def diagnosis(use, **options):
    return tk.diagnose(tk.load(bytes.fromhex(use["graph"])), **options)


def test_no_verdict_is_wrong_and_few_are_open():
    verdicts = {name: diagnosis(use).verdict for name, use in USES.items()}
    wrong = {name: "no fault found" if use["error"] else "will fail" for name, use in USES.items()}
    assert [name for name in USES if verdicts[name] == wrong[name]] == []
    assert list(verdicts.values()).count("may fail") < len(USES) / 20


def test_the_tables_of_evaluated_ops_are_what_was_tried():
    tried = {f"tf.{name.split()[2]}": use["error"] for name, use in USES.items() if name.startswith("argument through")}
    assert {op for op, error in tried.items() if error} == elements.UNEVALUATED


@pytest.mark.parametrize("words", FIXES)
def test_a_fix_turns_tensorflows_verdict(words):
    before, after = FIXES[words]["before"], FIXES[words]["after"]
    assert before["error"]
    assert any(words in fault.fix for fault in diagnosis(before).faults)
    assert after["error"] is None
    assert diagnosis(after).verdict == "no fault found"


def test_each_fix_was_tried():
    fixes = [*kernel_fixes.FAMILIES.values(), kernel_fixes.STRINGS, kernel_fixes.ELSEWHERE, varying_sizes.FIX]
    fixes += [refusal.fix for refusal in refused_options.REFUSALS.values()]
    fixes += [fix for _, fix in late_constants.CAUSES.values()]
    assert [fix for fix in fixes if not any(words in fix for words in FIXES)] == []


def test_all_faults_come_at_once_each_with_its_way_in():
    found = diagnosis(USES["branch not taken"])
    assert [(fault.kind, fault.node) for fault in found.faults] == [
        ("kernel", "cond/StringFormat"),
        ("kernel", "cond/PrintV2"),
    ]
    assert [op.type for op in found.faults[0].chain] == ["tf.If"]
    assert "has the branch" in found.why(found.faults[0].op).steps[0].text
    assert found.marks().ops["fault"].sum() == 2


def convolution():
    g = tk.Builder()
    return g.build(g.Conv2D(g.arg("x", "int32"), g.arg("w", "int32"), strides=[1] * 4, padding="SAME"))


def test_the_devices_differ_in_dtypes():
    assert tk.diagnose(convolution()).verdict == "no fault found"
    (fault,) = tk.diagnose(convolution(), device="GPU").faults
    assert (fault.kind, fault.problem) == ("dtype", "Conv2D (Conv2D) has no XLA kernel for i32.")
    with pytest.raises(tk.InputError, match="'TPU' is not a device"):
        tk.diagnose(convolution(), device="TPU")


def test_the_command_takes_a_device(tmp_path, capsys):
    file = str(tmp_path / "convolution.mlir")
    tk.save(convolution(), file)
    assert main(["diagnose", file]) == 0
    assert "Checked: kernels" in capsys.readouterr().out
    assert main(["diagnose", file, "--device", "gpu", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["device"] == "GPU"


def test_report_has_the_arguments_that_recompile():
    assert "for each new value of k" in repr(tk.report(GRAPHS / "jit/argument_as_axis.pb.gz"))


def test_report_only_warns_of_a_kernel_where_nothing_is_to_be_compiled():
    g = tk.Builder()
    assert tk.report(g.build(g.AsString(g.arg("x")))).faults == []
    assert tk.report(bytes.fromhex(USES["variable"]["graph"])).faults
