"""Running HLO on simulated devices."""
