"""The shape rules, by family. Importing a family enters it in the table."""

from tfcompkit.systems.shapes.ops import arithmetic, arrays, images, matrices, networks, others, slices, state
from tfcompkit.systems.shapes.ops.table import RULES

__all__ = ["RULES", "arithmetic", "arrays", "images", "matrices", "networks", "others", "slices", "state"]
