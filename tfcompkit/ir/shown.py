"""The one hook through which programs and results find their picture, loaded when first needed."""

import importlib
from typing import Any


class Shown:
    """Shows as a picture in a notebook."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return importlib.import_module("tfcompkit.view.picture").mime_bundle(self)
