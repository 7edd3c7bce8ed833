"""Shape inference: what is known of each tensor before the program runs."""
