"""Which pass made each op."""
