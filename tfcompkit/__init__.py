"""TensorFlow's compiler analyses, live in a notebook, with a reason for every answer."""

from tfcompkit.analysis.aliases import aliases
from tfcompkit.analysis.effects import effects
from tfcompkit.formats.files import load, save
from tfcompkit.formats.mlir.writer import to_mlir
from tfcompkit.ir.builder import Builder
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import Raw
from tfcompkit.ir.views import Op, Value
from tfcompkit.passes.islands import break_up_islands
from tfcompkit.passes.prune import prune
