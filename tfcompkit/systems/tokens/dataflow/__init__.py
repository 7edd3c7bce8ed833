"""Which values, or buffers, can each position of an HLO module hold?"""
