"""Jupyter hangs up on a message of over 10 MiB, so nothing that grows with the program may go in one."""

import numpy as np
from playwright.sync_api import expect

import tfcompkit as tk
from tests.programs import training_step

HEAVY = "from tests.programs import with_weights\nbench = tk.explore(with_weights({}))\nbench"
RETYPE = "(editor, [old, typed]) => { editor.value = editor.value.replace(old, typed); }"


def test_a_large_upload_is_read_and_a_refused_one_leaves_nothing_of_the_last(lab, tmp_path):
    lab.scratch("import tfcompkit as tk\nmine = tk.upload()\nmine")
    lab.command("notebook:run-all-cells")
    output = lab.page.locator(".jp-OutputArea")
    weights = tk.Raw(f'dense<"0x{np.arange(1_500_000, dtype="f4").tobytes().hex()}"> : tensor<1500000xf32>')
    tk.save(training_step().with_attr("load", _weights=weights), large := tmp_path / "large.mlir")
    (bad := tmp_path / "bad.mlir").write_text("func.func @f(")
    with (huge := tmp_path / "huge.mlir").open("wb") as file:
        file.truncate(300 * 10**6)
    assert large.stat().st_size > 12 * 10**6
    for refused, reason in ((bad, "bad.mlir:1:14"), (huge, "256 MB at most")):
        output.locator("input[type=file]").set_input_files(large)
        expect(output.locator(".tfk-why h4")).to_be_visible(timeout=60_000)
        assert lab.python("print(len(mine.program['load'].attrs['_weights']))") == str(len(weights))
        output.locator("input[type=file]").set_input_files(refused)
        expect(output).to_contain_text(reason)
        expect(output.locator(".tfk, table")).to_have_count(0)


def test_edit_text_on_16_mb_of_weights(lab):
    bench = lab.explore(HEAVY.format(4_000_000))
    bench.press("edit-text")
    assert len(bench(".tfk-editor").input_value()) < 2_000
    bench(".tfk-editor").evaluate(RETYPE, ["tf.Neg", "tf.Abs"])
    bench.control("apply").click()
    expect(bench.control("edit-text")).to_be_visible(timeout=60_000)
    bench = lab.run_all()
    expect(bench(".tfk-kept")).to_contain_text("1 edit came back", timeout=60_000)
    assert lab.python("print(bench.program['out'].type, len(tk.to_mlir(bench.program)) > 32e6)") == "tf.Abs True"


def test_a_request_of_12_mb_arrives(lab):
    bench = lab.explore(HEAVY.format(4))
    bench.press("edit-text")
    apply = """editor => {
        editor.value = editor.value.replace("tf.Neg", "tf.Abs") + `// ${"é".repeat(6e6)}`;
        editor.closest(".tfk").querySelector("[data-id=apply]").click();
        editor.value = "";
    }"""
    bench(".tfk-editor").evaluate(apply)
    expect(bench.control("edit-text")).to_be_visible(timeout=60_000)
    assert lab.python("print(bench.program['out'].type)") == "tf.Abs"
    expect(bench(".tfk-kept")).to_contain_text("not kept in the notebook")
