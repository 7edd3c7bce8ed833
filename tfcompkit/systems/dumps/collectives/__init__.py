"""Which collectives a module has, and what they cost."""
