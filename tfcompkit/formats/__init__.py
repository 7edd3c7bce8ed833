"""Reading and writing programs."""
