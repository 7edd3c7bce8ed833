"""HLO's array instructions. `table.py` lists them."""
