"""Whether an HLO module can hang on any input. `rule.py` proves that it cannot; `trials.py` finds a run that does."""
