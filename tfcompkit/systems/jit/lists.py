"""The check of TensorLists. XLA holds a list in one array, so it needs its length and one shape for its elements."""

from collections.abc import Iterator

from tfcompkit.explain.why import Step
from tfcompkit.ir.op_types import BRANCHES, WHILE, tf_types
from tfcompkit.ir.structure import MUST_COMPILE
from tfcompkit.ir.views import Op
from tfcompkit.systems.jit.compiled import Compiled, Site
from tfcompkit.systems.jit.elements import constant_input
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.shaped import distinct, shaped_sites
from tfcompkit.systems.jit.sources import Makers, inputs_of, way_back
from tfcompkit.systems.jit.used_ops import arguments_of
from tfcompkit.systems.shapes.known import Known, differ, shape_text
from tfcompkit.systems.shapes.rule import Frame

RULE = "XLA holds a TensorList in one array, so it must know the list's length, and one shape for all its elements."
MAKERS = tf_types("EmptyTensorList TensorListReserve")  # each takes an element shape and a length
READS = tf_types("""
    TensorListConcatV2 TensorListElementShape TensorListGather TensorListGetItem TensorListPopBack TensorListStack
""")
PAD = "Pad the elements to one shape."
FOR_LOOP = "this was traced without jit_compile, and with it a `for` loop over a tensor gets its maximum by itself"


def unfit_lists(compiled: Compiled) -> list[Fault]:
    """The lists that do not fit in one array."""
    return distinct(
        _unbounded_lists(compiled), _shapeless_lists(compiled), _uneven_lists(compiled), _lost_writes(compiled)
    )


def _unbounded_lists(compiled: Compiled) -> Iterator[Fault]:
    """The lists with no greatest length. Those that a loop keeps for its gradient are one fault, of the loop."""
    loops = {start.op: site for site in compiled.sites(WHILE) for start in inputs_of(site.op)}
    is_traced_for_xla = MUST_COMPILE in compiled.function.attrs or f"tf.{MUST_COMPILE}" in compiled.function.attrs
    for site, frame in shaped_sites(compiled, *MAKERS):
        if not any(length.number == -1 for length in frame.inputs(site.op.index)[1:]):
            continue
        if site.op not in loops or "accumulator" not in site.node:
            problem = f"The list {site.node} has no greatest length."
            yield site.fault("list", problem, "Give it a size when it is made.", rule=RULE, cause="no size")
            continue
        loop = loops[site.op]
        yield loop.fault(
            "list",
            f"The gradient of the loop {loop.node} keeps a list of each turn's values, and the loop has no maximum.",
            "Give tf.while_loop a maximum_iterations, or set one with tf.autograph.experimental.set_loop_options.",
            "" if is_traced_for_xla else FOR_LOOP,
            rule=RULE,
            steps=(
                Step(f"{site.op} makes a list with no greatest length", site.op),
                Step(f"{loop.op} adds to it in each turn, for the gradient", loop.op),
            ),
            path=(site.op, loop.op),
            cause="no size",
        )


def _shapeless_lists(compiled: Compiled) -> Iterator[Fault]:
    """A list with no element shape gets that of its first write. Until then it cannot be read."""
    for site, frame in shaped_sites(compiled, *READS):
        if any(items.is_blank for items in frame.inputs(site.op.index)[:1]):
            yield from _shapeless(site, 0, f"{site.node} reads it before anything is written")
    for site, frame in shaped_sites(compiled, *BRANCHES):
        results = frame.branches.get(site.op.index, ())
        if any(len({items.is_blank for items in options}) > 1 for options in zip(*results)):
            for place, items in enumerate(frame.inputs(site.op.index)):
                if items.is_blank:
                    yield from _shapeless(site, place, f"only some branches of {site.node} write to it")


def _shapeless(site: Site, place: int, trouble: str) -> Iterator[Fault]:
    *_, first = way_back(inputs_of(site.op)[place], site.chain)
    if first.op and _has_no_element_shape(first.op):
        yield site.fault(
            "list",
            f"The list {first.op} has no element shape, and {trouble}.",
            "Give the TensorArray an element_shape with every size in it.",
            rule=RULE,
            steps=(Step(f"{first.op} makes a list with no element shape", first.op), Step(trouble, site.op)),
            path=(first.op, site.op),
            cause="no element shape",
        )


def _has_no_element_shape(maker: Op) -> bool:
    shape = constant_input(maker, 0) if maker.type in MAKERS else None
    return shape is not None and bool((shape == -1).any())


def _uneven_lists(compiled: Compiled) -> Iterator[Fault]:
    """The lists whose elements differ in shape."""
    for site, frame in shaped_sites(compiled, "tf.TensorListSetItem", "tf.TensorListPushBack", "tf.TensorListSplit"):
        known = frame.inputs(site.op.index)
        if len(known) < 2:
            continue
        items, *_, last = known
        if site.op.type == "tf.TensorListSplit":
            if len(set(last.numbers or ())) > 1:
                problem = f"{site.node} splits a tensor into a list of pieces with different lengths."
                yield site.fault("list", problem, "Use tf.split, and a Python list.", rule=RULE, cause="uneven")
        elif not items.is_blank and differ(items.element_shape, last.shape):
            problem = f"{site.node} writes {shape_text(last.shape)} to a list of {shape_text(items.element_shape)}."
            yield site.fault("list", problem, PAD, rule=RULE, cause="uneven")
        elif site.op.type == "tf.TensorListSetItem" and _varies_by_turn(site, frame, last):
            problem = f"{site.node} writes elements of the shape {shape_text(last.shape)}, and XLA gives all one size."
            yield site.fault("list", problem, PAD, "they may all have one", rule=RULE, cause="uneven", silent=True)


def _varies_by_turn(site: Site, frame: Frame, item: Known) -> bool:
    """Whether a loop's body computes something of an unknown size from arguments whose sizes are all known."""
    if not site.chain or site.chain[-1].type != WHILE or None not in (item.shape or ()):
        return False
    arguments = [frame[argument] for argument in arguments_of(frame.program, frame.function)]
    return all(known.is_blank or (known.item or known).size is not None for known in arguments)


def _lost_writes(compiled: Compiled) -> Iterator[Fault]:
    """The writes that would make a list grow. XLA leaves it at its first size."""
    makers = Makers()
    for site, frame in shaped_sites(compiled, "tf.TensorListSetItem"):
        if not site.op.attrs.get("resize_if_index_out_of_bounds") or len(known := frame.inputs(site.op.index)) != 3:
            continue
        maker = makers.of(inputs_of(site.op)[0], site.chain) or site.op
        size = constant_input(maker, 1) if maker.type in MAKERS else None
        first_size = size.item() if size is not None and size.size == 1 else None
        index = known[1].number
        if first_size is not None and index is not None and index < first_size:
            continue
        is_certain = first_size == 0 or (first_size is not None and index is not None)
        stays = "its first size" if first_size is None else f"size {first_size}"
        yield site.fault(
            "lost write",
            f"{site.node} writes to a dynamic_size TensorArray, which stays at {stays}: what goes past that is lost.",
            "Make the TensorArray with its final size, and without dynamic_size.",
            "" if is_certain else "the first size may be enough",
            rule=RULE,
            silent=True,
            steps=(Step(f"{maker} gives the list {stays}", maker), Step(f"{site.op} cannot make it longer", site.op)),
            path=(maker, site.op),
        )
