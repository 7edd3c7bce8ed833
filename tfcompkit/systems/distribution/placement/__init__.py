"""Placement: a device for every op of a graph."""
