"""The chain of a shape's explanation keeps to the one result that is read."""

import pytest

import tfcompkit as tk

ANY = "tensor<*xf32>"
PAIR = f"({ANY}, {ANY})"
TAKES = f"({ANY}, tensor<5xf32>)"
CHOOSES = f"(tensor<i1>, {ANY}, tensor<5xf32>)"
BLOCK = f"^bb0(%c: {ANY}, %d: {ANY}):"
YIELD = f'"tf.Yield"(%u, %k) : {TAKES} -> ()'
BOTH = {
    "IdentityN": f'"tf.IdentityN"(%u, %k) : {TAKES}',
    "call": f"func.call @both(%u, %any) : {PAIR}",
    "If": f'"tf.If"(%p, %u, %k) {{then_branch = @both, else_branch = @both, is_stateless = true}} : {CHOOSES}',
    "IfRegion": f'"tf.IfRegion"(%p) ({{ {YIELD} }}, {{ {YIELD} }}) {{is_stateless = true}} : (tensor<i1>)',
    "While": f'"tf.While"(%u, %k) {{body = @both, cond = @test, is_stateless = true}} : {TAKES}',
    "WhileRegion": f""""tf.WhileRegion"(%u, %k) ({{ {BLOCK} "tf.Yield"(%p) : (tensor<i1>) -> () }}, {{
        {BLOCK} "tf.Yield"(%c, %d) : {PAIR} -> () }}) {{is_stateless = true}} : {TAKES}""",
}


def shapes_of(body):
    text = f"""
    func.func @main(%u: {ANY}, %k: tensor<5xf32>, %j: tensor<7xf32>, %p: tensor<i1>) {{
        %any = "tf.Identity"(%k) : (tensor<5xf32>) -> {ANY}
        {body}
        return
    }}
    func.func private @both(%a: {ANY}, %b: {ANY}) -> {PAIR} {{ return %a, %b : {ANY}, {ANY} }}
    func.func private @test(%a: {ANY}, %b: {ANY}) -> tensor<i1> {{
        %go = "tf.Const"() {{value = dense<true> : tensor<i1>}} : () -> tensor<i1>
        return %go : tensor<i1>
    }}"""
    return tk.shapes(tk.load(text))


@pytest.mark.parametrize("kind", BOTH)
def test_each_result_goes_back_to_its_own_operand(kind):
    result = shapes_of(f"""
        %r:2 = {BOTH[kind]} -> {PAIR} loc("pair")
        %first = "tf.Neg"(%r#0) : ({ANY}) -> {ANY}
        %second = "tf.Neg"(%r#1) : ({ANY}) -> {ANY}""")
    assert result.why("%first").path[0].name == "u"
    why = result.why("%second")
    assert why.summary.endswith("gives [5], as Neg of [5], which goes back to k.")
    assert why.path[-2] == result.program["pair"]
    assert why.steps[-2].text.startswith("pair:1 gives [5]")
    for reference in ("%r#1", "pair:1", result.program["pair"].results[1]):
        assert result.why(reference).steps == why.steps[:-1]


def test_of_two_known_shapes_the_right_one_is_followed():
    result = shapes_of(
        '%r:2 = "tf.ShapeN"(%k, %j) : (tensor<5xf32>, tensor<7xf32>) -> (tensor<*xi32>, tensor<*xi32>) loc("sizes")'
    )
    assert result.why("%r#1").summary == "sizes:1 gives [1] = (7), as ShapeN of [7], which goes back to j."


def test_a_known_shape_never_goes_back_to_an_unknown_one():
    result = shapes_of(f"""
        %to = "tf.Const"() {{value = dense<[2, 3]> : tensor<2xi32>}} : () -> tensor<2xi32> loc("to")
        %a = "tf.Reshape"(%u, %to) : ({ANY}, tensor<2xi32>) -> {ANY}
        %b = "tf.Neg"(%u) : ({ANY}) -> tensor<9xf32> loc("b")""")
    assert result.why("%a").summary.endswith("gives [2, 3], as Reshape of unknown and [2] = (2, 3).")
    assert result.why("%b").summary == "b gives [9], as declared."
