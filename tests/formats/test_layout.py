"""A reader has one path, so how a text is laid out changes nothing, and what it remembers never hides a fault."""

import re

import pytest

import tfcompkit as tk
from tests.programs import exchange, training_step

F32 = "tensor<f32>"


def function(*lines):
    return "\n".join([f"func.func @f(%x: {F32}, %n: tensor<i32>) {{", *lines, "return", "}", ""])


def graph(*lines):
    return function("tf_executor.graph {", *lines, "tf_executor.fetch", "}")


@pytest.mark.parametrize("gap", [" ", "\n", " // %a, %b:2\n"], ids=["one line", "a line each", "comments"])
@pytest.mark.parametrize("form", ["graph", "flat"])
def test_mlir_reads_alike_however_it_is_spaced(form, gap):
    text = tk.to_mlir(tk.example(f"tpu_embedding.{form}"))
    spaced = re.sub(r"\s+(?=%)|(?<=[(,])(?=%)|(?<=%\d)(?=[,)])|\n", gap, text)
    assert tk.to_mlir(tk.load(spaced + "\n")) == text


def test_hlo_reads_alike_on_one_line():
    text = tk.to_hlo(exchange())
    assert tk.to_hlo(tk.load(text.replace("\n", " "))) == text


@pytest.mark.parametrize(
    ("operands", "message", "column"),
    [
        ("%x, %x", "this type has 1 operands: expected 2", 25),
        ("%n", "%n has the type tensor<i32>", 15),
        ("%y", "%y is not defined", 15),
        ("%x,", "expected a value such as %0", 18),
    ],
)
def test_an_op_that_is_spelt_like_the_one_above_is_still_checked(operands, message, column):
    text = function(*(f'%{n} = "tf.Neg"({used}) : ({F32}) -> {F32}' for n, used in enumerate(["%x", operands])))
    with pytest.raises(tk.InputError, match=message) as caught:
        tk.load(text)
    assert (caught.value.line, caught.value.column) == (3, column)


def test_an_island_may_wrap_an_op_with_regions():
    op = f'"tf_device.cluster"() ({{ tf_device.return %x : {F32} }}) : () -> {F32}'
    short = tk.load(graph(f"%0, %c = tf_executor.island wraps {op}"))
    long = tk.load(graph(f"%0, %c = tf_executor.island {{ %1 = {op}", f"tf_executor.yield %1 : {F32} }}"))

    def nesting(program):
        return [(op.type, op.parent and op.parent.type) for op in program.module.walk()]

    assert nesting(short) == nesting(long)
    assert nesting(tk.load(tk.to_mlir(short))) == nesting(long)


def test_an_island_that_wraps_keeps_its_own_attributes():
    text = tk.to_mlir(tk.load(graph('%c = tf_executor.island wraps "tf.NoOp"() {_a = 1} : () -> () {_b = 2}')))
    assert '"tf.NoOp"() {_a = 1}' in text
    assert "} {_b = 2}" in text


def test_a_sign_inside_an_hlo_operand_is_refused():
    with pytest.raises(tk.InputError, match="a is not defined"):
        tk.load("ENTRY e {\n  ab = f32[] parameter(0)\n  ROOT n = f32[] negate(a%b)\n}\n")


def test_the_order_of_a_graphdefs_nodes_changes_no_edge():
    nodes = tk.to_graphdef(training_step()).to_text()
    backwards = "\n".join(reversed(re.split(r"\n(?=node \{)", nodes)))
    graphs = [tk.read_graphdef(text).main for text in (nodes, backwards)]
    edges = [{node.name: (node.inputs, node.control_inputs) for node in main.nodes} for main in graphs]
    assert edges[0] == edges[1]
    done = set()
    for node in graphs[1].nodes:
        assert {name for name, _ in node.inputs} | set(node.control_inputs) <= done
        done.add(node.name)
