"""Const analysis: which values XLA must know at compile time."""
