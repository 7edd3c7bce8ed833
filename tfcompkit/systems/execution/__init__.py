"""Running programs on simulated devices, searching their schedules, and races.

The rules are in four files: `tf/rule.py` (when a node is ready; dead values and frames), `hlo/rule.py` (when a transfer
completes), `schedules.py` (the search) and `races/rule.py`. `ops/` has what each op computes.
"""
