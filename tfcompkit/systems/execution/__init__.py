"""Running programs on simulated devices, searching their schedules, and races."""
