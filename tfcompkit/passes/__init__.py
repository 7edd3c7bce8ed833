"""Passes: each turns a program into a new one."""
