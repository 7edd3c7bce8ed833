"""TensorFlow's MLIR text."""
