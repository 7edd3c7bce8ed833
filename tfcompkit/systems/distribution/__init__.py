"""Distribution: the placer gives each op a device, and the partitioner cuts the graph along those lines."""
