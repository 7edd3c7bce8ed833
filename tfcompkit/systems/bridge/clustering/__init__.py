"""TPU clustering: the ops that are marked for one TPU computation are gathered into one op."""
