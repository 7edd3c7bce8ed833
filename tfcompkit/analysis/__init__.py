"""Analyses: each reads a program and gives a result that can explain itself."""
