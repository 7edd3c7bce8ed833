"""Running programs on simulated devices, searching their schedules, and races.

The rules are in five files: `tf/rule.py` (when a node is ready; dead values and frames), `hlo/rule.py` (when a transfer
completes), `schedules.py` (the search), `races/rule.py` and `hangs/rule.py`. `ops/` has what each op computes.
"""
