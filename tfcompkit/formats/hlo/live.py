"""HLO or StableHLO text from the objects of a running JAX, which is never imported from here."""

from typing import Any

from tfcompkit.ir.errors import InputError


def jax_text(thing: Any, inputs: tuple[Any, ...], as_stablehlo: bool = False) -> str | None:
    """For a jitted function with example inputs, what tracing, lowering, exporting or compiling it gives, or a module.

    What was lowered has both texts. An export, like MLIR's own module, has only StableHLO.
    """
    if not type(thing).__module__.startswith(("jax", "_jax")):
        return None
    if hasattr(thing, "mlir_module"):
        return str(thing.mlir_module())
    if hasattr(thing, "lower"):
        try:
            thing = thing.lower(*inputs)
        except TypeError as error:
            if inputs:
                raise
            raise InputError(f"expected example inputs, as in load(f, x, y). JAX says: {error}") from None
    if hasattr(thing, "compiler_ir"):
        thing = thing.compiler_ir("stablehlo" if as_stablehlo else "hlo")
    if hasattr(thing, "operation"):
        return str(thing.operation.get_asm(enable_debug_info=True))
    if hasattr(thing, "get_hlo_module"):  # unlike as_hlo_text, this keeps the metadata
        thing = thing.get_hlo_module()
    for method in ("to_string", "as_text"):
        if hasattr(thing, method):
            return getattr(thing, method)()
    return None
