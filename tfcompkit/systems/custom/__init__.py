"""Dataflow analyses that a user writes as one rule."""
