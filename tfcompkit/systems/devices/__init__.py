"""Device propagation: which TPU an unplaced op lands on."""
