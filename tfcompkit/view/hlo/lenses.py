"""How the analyses of HLO show themselves."""

from typing import Any

from tfcompkit.systems import analyses
from tfcompkit.view.lens import Lens, lens_of

ANALYSES: dict[str, Any] = analyses("hlo")
HLO_LENSES: dict[str, Lens[Any]] = {name: lens_of(analysis) for name, analysis in ANALYSES.items()}
