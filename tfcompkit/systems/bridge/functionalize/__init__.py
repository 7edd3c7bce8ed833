"""From the Switch, Merge and Enter nodes of TensorFlow 1 to If and While."""
