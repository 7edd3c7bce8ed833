"""In which layout is each payload sent and received?"""
