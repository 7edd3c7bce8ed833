import tfcompkit as tk


def test_a_fetch_from_inside_a_frame_fails_the_run():
    g = tk.Builder()
    run = tk.run(g.build(g.Neg(g.Enter(1.0, frame_name="loop"))))
    assert run.verdict == "fails"
    assert "inside the loop loop" in repr(run)
