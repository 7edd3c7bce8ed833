"""Partitioning: a graph for each device, with Send and Recv where an edge was cut."""
