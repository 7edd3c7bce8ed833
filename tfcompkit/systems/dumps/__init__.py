"""Questions about a folder that XLA has dumped into."""
