"""Example programs and the notebooks."""
