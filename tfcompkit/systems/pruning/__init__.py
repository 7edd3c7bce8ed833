"""Pruning: which ops can be dropped."""
