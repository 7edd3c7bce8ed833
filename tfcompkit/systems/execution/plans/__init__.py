"""What is known of a TensorFlow block before it runs. The executor and the search for races both start from it."""
