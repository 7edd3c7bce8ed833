"""Layout assignment."""

import pytest

import tfcompkit as tk
from tests.programs import entry


# Each layout is XLA 2.22's.
@pytest.mark.parametrize(
    ("rest", "layout"),
    [
        ("ROOT a = f32[2,3]{0,1} add(g, g)", "{0,1}"),
        ("ROOT a = f32[2,3]{0,1} copy(g)", "{1,0}"),
        ("ROOT a = f32[3,2]{1,0} transpose(g), dimensions={1,0}", "{0,1}"),
        ("ROOT a = f32[2,2]{0,1} slice(g), slice={[0:2], [0:2]}", "{0,1}"),
        ("ROOT a = (f32[2,3]{0,1}, f32[2,3]{1,0}) tuple(g, g)", "{0,1}"),
        ("a = f32[2,3] add(g, q)\nROOT c = f32[] constant(1)", "{0,1}"),
        ("ROOT a = f32[2,3]{1,0} add(g, q)", "{1,0}"),
    ],
)
def test_a_recv_gets_the_layout_that_its_users_need(rest, layout):
    start = (
        "q = f32[2,3]{0,1} parameter(1)\nr = (f32[2,3]) recv(t)\nd = recv-done(r)\ng = get-tuple-element(d), index=0\n"
    )
    assert list(tk.assign_layouts(entry(start + rest)).transfers.values()) == [f"f32[2,3]{layout}"]
