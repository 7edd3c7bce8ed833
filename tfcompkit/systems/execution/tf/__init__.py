"""Running TensorFlow programs."""
