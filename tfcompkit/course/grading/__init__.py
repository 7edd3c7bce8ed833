"""Handing puzzles out, and marking what comes back. Both rest on nbgrader, which is an optional extra."""
