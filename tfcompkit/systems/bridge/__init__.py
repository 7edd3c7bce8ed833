"""The bridge: when a graph goes through MLIR, and what that trip changes."""
