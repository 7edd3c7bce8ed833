"""Races: accesses to a variable that may come in either order. They are found without running anything."""
