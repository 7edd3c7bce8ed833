"""StableHLO text, which the MLIR reader reads by a table of op syntax, and a table of rules lowers to HLO."""
