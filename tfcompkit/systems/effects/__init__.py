"""Effect ordering: which ops must keep their order, because of what they read and write."""
