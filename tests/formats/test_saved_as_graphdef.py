"""A program gives the same answers after it was saved or converted to a GraphDef."""

import json

import pytest

import tfcompkit as tk
from tfcompkit.cli import main

NAMES = ["a.pb", "a.pbtxt"]
MODEL = """meta_info_def { stripped_op_list { op { name: "Beep" output_arg { name: "y" type: DT_INT64 } } } }
graph_def { node { name: "beep" op: "Beep" } node { name: "idle" op: "NoOp" } }
signature_def { key: "ring" value { outputs { key: "y" value { name: "beep:0" } } } }
"""
SHARED = """func.func @f(%a: tensor<!tf_type.resource> {tf._resource_arg_unique_id = 0 : i64},
             %b: tensor<!tf_type.resource> {tf._resource_arg_unique_id = 0 : i64}, %x: tensor<f32>)
    attributes {tf._XlaMustCompile = true} {
  tf_executor.graph {
    %c = tf_executor.island wraps "tf.AssignVariableOp"(%a, %x) : (tensor<!tf_type.resource>, tensor<f32>) -> ()
    %d = tf_executor.island wraps "tf.AssignVariableOp"(%b, %x) : (tensor<!tf_type.resource>, tensor<f32>) -> ()
    tf_executor.fetch %c, %d : !tf_executor.control, !tf_executor.control
  }
  return
}"""
STABLEHLO = "func.func @main(%x: tensor<f32>) { %0 = stablehlo.sine %x : tensor<f32>  return }"


def answers(program):
    texts = [repr(analysis(program)) for analysis in (tk.diagnose, tk.consts, tk.races)]
    return texts, sorted(op.name for op in tk.prune(program).pruned)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("model", ["windows.saved_model", "mlp.saved_model", "distant_variable.saved_model"])
@pytest.mark.parametrize("options", [[], ["--functionalize"]])
def test_a_converted_model_keeps_every_signature(model, name, options, tmp_path):
    assert main(["convert", f"example:{model}", "-o", str(tmp_path / name), *options]) == 0
    signatures = tk.read_graphdef(tmp_path / name).signatures
    assert signatures
    for signature in (None, *signatures):
        assert answers(tk.load(tmp_path / name, signature=signature)) == answers(tk.example(model, signature=signature))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("ends", [{}, {"signature": "cut"}, {"fetches": "^NoOp"}, {"feeds": {"n": "cut_size"}}])
def test_a_saved_program_keeps_its_ends(ends, name, tmp_path):
    program = tk.example("windows.saved_model", **ends)
    tk.save(program, tmp_path / name)
    assert answers(tk.load(tmp_path / name)) == answers(program)


@pytest.mark.parametrize("name", NAMES)
def test_arguments_stay_one_resource_and_a_function_stays_compiled(name, tmp_path):
    program = tk.load(SHARED)
    tk.save(program, tmp_path / name)
    back = tk.load(tmp_path / name)
    assert len(tk.races(back).rows()) == len(tk.races(program).rows()) == 1
    assert back.functions[0].attrs["tf._XlaMustCompile"] is True


@pytest.mark.filterwarnings("ignore:.*does not know")
@pytest.mark.parametrize("name", NAMES)
def test_custom_ops_keep_their_types_through_two_saves(name, tmp_path):
    tk.read_graphdef(MODEL).save(tmp_path / name)
    assert tk.read_graphdef(tmp_path / name).to_bytes() == tk.read_graphdef(MODEL).to_bytes()
    assert tk.to_mlir(tk.load(tmp_path / name)) == tk.to_mlir(tk.load(MODEL))


def test_a_signature_follows_an_exit_that_functionalizing_removes():
    graph = tk.to_graphdef(tk.example("v1_control_flow.graph"))
    unused, moved = next(iter(tk.functionalize(graph).renamed.items()))
    ends = f'key: "s" value {{ outputs {{ key: "y" value {{ name: "{unused}:0" }} }} }}'
    result = tk.functionalize(f"graph_def {{ {graph.to_text()} }} signature_def {{ {ends} }}")
    assert tk.read_graphdef(result.graph.to_bytes()).signatures["s"]["outputs"] == {"y": moved}


@pytest.mark.parametrize("field", ["feeds", "fetches", "resource_ids", "must_compile", "signatures", "other"])
@pytest.mark.parametrize("value", [3, {"a": None}, {"a": {"inputs": {}}}])
def test_damaged_ends_are_refused(field, value):
    saved = json.dumps({"targets": None, "is_open": False, "signature": "", field: value})
    holder = f"""signature {{ name: "tfcompkit_overlay" }} attr {{ key: "_tfcompkit_overlay" value {{ s: "{{}}" }} }}
                 attr {{ key: "_tfcompkit_main" value {{ s: '{saved}' }} }}"""
    with pytest.raises(tk.InputError, match="expected _tfcompkit_main to have"):
        tk.load(f'node {{ name: "a" op: "NoOp" }} library {{ function {{ {holder} }} }}')


def test_a_program_does_not_replace_a_saved_model(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(b"mine")
    with pytest.raises(tk.InputError, match="a SavedModel's name"):
        tk.save(tk.load(SHARED), tmp_path / "saved_model.pb")
    assert (tmp_path / "saved_model.pb").read_bytes() == b"mine"


def test_stablehlo_is_converted_to_hlo_and_to_nothing_else(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "j.mlir").write_text(STABLEHLO)
    assert main(["convert", "j.mlir", "-o", "-"]) == main(["convert", "j.mlir", "-o", "j.hlo"]) == 0
    assert (tmp_path / "j.hlo").read_text() == tk.to_hlo(tk.load(STABLEHLO))
    assert capsys.readouterr().out.startswith("HloModule")
    assert main(["convert", "j.mlir", "-o", "j.pb"]) == 2
    assert "this is StableHLO, which can be converted only to HLO" in capsys.readouterr().err
    assert main(["convert", "example:mlp_adam.flat", "-o", "tf.hlo"]) == 2
    assert "only StableHLO can be converted to HLO" in capsys.readouterr().err
