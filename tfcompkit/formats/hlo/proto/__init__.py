"""HLO protos. Each is printed as XLA would print it, and the reader of HLO text takes it from there."""
