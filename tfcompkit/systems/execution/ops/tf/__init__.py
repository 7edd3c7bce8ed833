"""TensorFlow's pure ops. `table.py` lists them."""
