"""Diagnosis: whether `jit_compile` will fail."""
