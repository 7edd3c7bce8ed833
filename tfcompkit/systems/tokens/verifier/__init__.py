"""Is an HLO module valid?"""
