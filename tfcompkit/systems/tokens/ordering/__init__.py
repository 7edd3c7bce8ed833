"""Which HLO instructions must keep their order?"""
