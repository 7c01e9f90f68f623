"""The tf.data ops with which a model decodes and batches its own inputs. None reads a file.

Everything runs in order on the caller's thread, so what tunes parallelism is only a hint.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace._src.base import limits
from headrace._src.base.errors import data_loss
from headrace._src.opkit import (
    Array,
    Body,
    Context,
    DType,
    Op,
    Shape,
    describe,
    dtypes,
    invalid,
    op,
    unbox,
)
from headrace._src.opkit.datasets import Dataset, Element, Walk
from headrace._src.opkit.sequences import stacked, unstacked
from headrace._src.opkit.types import ANY

_LIST = ANY.listed()
_NAMED: dict[str, Any] = {"metadata": b""}
_MAPPED = _NAMED | {"use_inter_op_parallelism": True, "preserve_cardinality": False}
_CAPTURES = "input_dataset: variant, other_arguments: Targuments"

Kinds = tuple[DType, ...]
Shapes = tuple[Shape, ...]


def _check_results(function: Any, wanted: Kinds) -> None:
    if (found := tuple(value.dtype for value in function.results)) != wanted:
        raise invalid(f"the function {function.name} must return {list(wanted)}, got {list(found)}")


def _dataset(
    inputs: str, hints: Any = _NAMED, name: str | None = None, **types: Any
) -> Callable[[Callable[..., Any]], Op]:
    """Defines an op that gives a dataset."""
    if "Toutput_types" not in inputs:
        types["output_types"] = _LIST
    if "Targuments" in inputs:
        types["Targuments"] = _LIST

    def define(kernel: Callable[..., Dataset]) -> Op:
        defined = op(f"{inputs} -> handle: variant", name=name, hints=hints, **types)(kernel)
        defined.shape(lambda *inputs: ())
        defined.no_gradient()
        return defined

    return define


def _number(array: Array, what: str) -> int:
    if array.ndim:
        raise invalid(f"{what} must be a scalar, got shape {describe(array.shape)}")
    return int(array)


def _slices(element: Element) -> Iterator[Element]:
    if len({component.shape[:1] for component in element}) != 1 or not element[0].ndim:
        shapes = ", ".join(describe(component.shape) for component in element)
        raise invalid(f"the components must have one first dimension, got {shapes}")
    return zip(*map(unstacked, element), strict=True)


@_dataset("components: Toutput_types", Toutput_types=_LIST)
def TensorDataset(components: list[Array], *, Toutput_types: Kinds, output_shapes: Shapes) -> Any:
    return Dataset(Toutput_types, lambda walk: iter([components]))


@_dataset(
    "components: Toutput_types",
    _NAMED | {"is_files": False, "replicate_on_split": False},
    Toutput_types=_LIST,
)
def TensorSliceDataset(
    components: list[Array], *, Toutput_types: Kinds, output_shapes: Shapes
) -> Dataset:
    _slices(components)
    return Dataset(Toutput_types, lambda walk: _slices(components))


@_dataset("start: int64, stop: int64, step: int64", _NAMED | {"replicate_on_split": False})
def RangeDataset(*bounds: Array, output_types: Kinds, output_shapes: Shapes) -> Dataset:
    start, stop, step = (_number(bound, "each bound") for bound in bounds)
    if not step:
        raise invalid("the step must not be 0")
    held = dtypes.numpy_dtype(output_types[0])

    def elements(walk: Walk) -> Iterator[Element]:
        for number in range(start, stop, step):
            walk.context.remaining()
            yield [np.array(number).astype(held)]

    return Dataset(output_types[:1], elements)


def _map(
    source: Array,
    captured: list[Array],
    *threads: Array,
    f: Body,
    output_types: Kinds,
    output_shapes: Shapes,
    context: Context,
) -> Dataset:
    inner = unbox(source, Dataset).elements

    def elements(walk: Walk) -> Iterator[Element]:
        def mapped(element: Element) -> Element:
            return f(walk.context, [*element, *captured])

        return map(mapped, inner(walk))  # Unlike a generator, it goes on after an error.

    return Dataset(output_types, elements)


def _map_shape(*inputs: Any, f: Any, output_types: Kinds) -> Shape:
    _check_results(f, output_types)
    return ()


_hints: dict[str, Any]
for _name, _more, _hints in (
    ("MapDataset", "", {"force_synchronous": False}),
    ("ParallelMapDataset", ", num_parallel_calls: int32", {"sloppy": False}),
    (
        "ParallelMapDatasetV2",
        ", num_parallel_calls: int64",
        {"deterministic": "default", "use_unbounded_threadpool": False},
    ),
):
    _dataset(_CAPTURES + _more, _MAPPED | _hints, _name)(_map).shape(_map_shape)


@_dataset(_CAPTURES)
def FilterDataset(
    source: Array,
    captured: list[Array],
    *,
    predicate: Body,
    output_types: Kinds,
    output_shapes: Shapes,
    context: Context,
) -> Dataset:
    kinds, inner = unbox(source, Dataset)

    def passes(walk: Walk, element: Element) -> bool:
        return bool(_number(predicate(walk.context, [*element, *captured])[0], "the predicate"))

    return Dataset(kinds, lambda walk: filter(lambda x: passes(walk, x), inner(walk)))


@FilterDataset.shape
def _filter_shape(*inputs: Any, predicate: Any) -> Shape:
    _check_results(predicate, (dtypes.bool_,))
    return ()


@_dataset(_CAPTURES)
def FlatMapDataset(
    source: Array,
    captured: list[Array],
    *,
    f: Body,
    output_types: Kinds,
    output_shapes: Shapes,
    context: Context,
) -> Dataset:
    outer = unbox(source, Dataset).elements

    def elements(walk: Walk) -> Iterator[Element]:
        for element in outer(walk):
            inner = unbox(f(walk.context, [*element, *captured])[0], Dataset)
            yield from inner.check_dtypes(output_types).elements(walk)

    return Dataset(output_types, elements)


FlatMapDataset.shape(lambda *inputs, f: _map_shape(f=f, output_types=(dtypes.variant,)))


def _batched(source: Array, size: Array, drop: Any, join: Callable[[int, Any], Array]) -> Dataset:
    """`join` gets a component's position and its values."""
    kinds, inner = unbox(source, Dataset)
    if (count := _number(size, "the batch size")) <= 0:
        raise invalid(f"the batch size must be above 0, got {count}")
    least = count if drop and _number(drop[0], "drop_remainder") else 1

    def elements(walk: Walk) -> Iterator[Element]:
        rest = inner(walk)
        while len(batch := list(itertools.islice(rest, count))) >= least:
            yield [join(*column) for column in enumerate(zip(*batch, strict=True))]

    return Dataset(kinds, elements)


def _batch(
    source: Array, size: Array, *drop: Array, output_types: Kinds, output_shapes: Shapes
) -> Dataset:
    return _batched(source, size, drop, lambda position, items: stacked(items))


def _padded(items: Any, sizes: Array, fill: Array) -> Array:
    """A size of -1 stands for the largest among the items."""
    if sizes.ndim != 1 or fill.ndim or any(item.ndim != sizes.size for item in items):
        raise invalid("each component needs one padded size for each axis, and a scalar to fill")
    largest = [max(each) for each in zip(*(item.shape for item in items), strict=True)]
    pairs = list(zip(sizes.tolist(), largest, strict=True))
    if any(0 <= size < needed for size, needed in pairs):
        raise data_loss(f"an element of shape {largest} does not fit in {sizes.tolist()}")
    shape = len(items), *map(max, pairs)
    limits.check_tensor_size(shape, fill.itemsize)
    batch = np.broadcast_to(fill, shape).copy()
    for row, item in enumerate(items):
        corner: Any = row, *map(slice, item.shape), ...
        batch[corner] = item
    return batch


def _padded_batch(
    source: Array,
    size: Array,
    shapes: list[Array],
    fills: list[Array],
    *drop: Array,
    Toutput_types: Kinds,
    output_shapes: Shapes,
) -> Dataset:
    unbox(source, Dataset).check_dtypes(Toutput_types)
    return _batched(source, size, drop, lambda at, items: _padded(items, shapes[at], fills[at]))


_BATCH = "input_dataset: variant, batch_size: int64"
_PADDED = f"{_BATCH}, padded_shapes: N * int64, padding_values: Toutput_types"
for _version, _more, _hints in (
    ("", "", _NAMED),
    ("V2", ", drop_remainder: bool", _NAMED | {"parallel_copy": False}),
):
    _dataset(_BATCH + _more, _hints, f"BatchDataset{_version}")(_batch)
    _define = _dataset(
        _PADDED + _more, _hints, f"PaddedBatchDataset{_version}", Toutput_types=_LIST
    )
    _define(_padded_batch)


@_dataset("input_dataset: variant")
def UnbatchDataset(source: Array, *, output_types: Kinds, output_shapes: Shapes) -> Dataset:
    kinds, inner = unbox(source, Dataset)
    return Dataset(kinds, lambda walk: itertools.chain.from_iterable(map(_slices, inner(walk))))


@_dataset("input_dataset: variant, count: int64")
def RepeatDataset(
    source: Array, count: Array, *, output_types: Kinds, output_shapes: Shapes
) -> Dataset:
    """A negative count repeats for ever, unless there is nothing to repeat."""
    kinds, inner = unbox(source, Dataset)
    times = _number(count, "the count")

    def elements(walk: Walk) -> Iterator[Element]:
        for _ in itertools.count() if times < 0 else range(times):
            walk.context.remaining()
            element = None
            for element in inner(walk):
                yield element
            if element is None and times < 0:
                return

    return Dataset(kinds, elements)


@_dataset("input_dataset: variant, count: int64")
def TakeDataset(source: Array, count: Array, *, output_types: Kinds, output_shapes: Shapes) -> Any:
    """A negative count takes all."""
    kinds, inner = unbox(source, Dataset)
    taken = _number(count, "the count")
    return Dataset(kinds, lambda walk: itertools.islice(inner(walk), None if taken < 0 else taken))


@_dataset("input_dataset: variant, count: int64")
def SkipDataset(source: Array, count: Array, *, output_types: Kinds, output_shapes: Shapes) -> Any:
    """A negative count skips all."""
    kinds, inner = unbox(source, Dataset)
    if (skipped := _number(count, "the count")) < 0:
        return Dataset(kinds, lambda walk: iter(()))
    return Dataset(kinds, lambda walk: itertools.islice(inner(walk), skipped, None))


@_dataset("input_datasets: N * variant")
def ZipDataset(sources: list[Array], *, output_types: Kinds, output_shapes: Shapes) -> Dataset:
    parts = [unbox(source, Dataset) for source in sources]

    def elements(walk: Walk) -> Iterator[Element]:
        for group in zip(*(part.elements(walk) for part in parts), strict=False):
            yield [component for element in group for component in element]

    return Dataset(tuple(kind for part in parts for kind in part.dtypes), elements)


@_dataset("input_dataset: variant, another_dataset: variant")
def ConcatenateDataset(*sources: Array, output_types: Kinds, output_shapes: Shapes) -> Dataset:
    first, second = (unbox(each, Dataset).check_dtypes(output_types).elements for each in sources)
    return Dataset(output_types, lambda walk: itertools.chain(first(walk), second(walk)))


def _tuned(source: Array, *settings: Array, output_types: Kinds, output_shapes: Shapes) -> Dataset:
    return unbox(source, Dataset)


def _optimised(
    source: Array,
    *settings: Array,
    output_types: Kinds,
    output_shapes: Shapes,
    optimization_configs: tuple[str, ...] = (),
) -> Dataset:
    return unbox(source, Dataset)


@_dataset("input_dataset: variant")
def OptionsDataset(
    source: Array, *, serialized_options: bytes, output_types: Kinds, output_shapes: Shapes
) -> Dataset:
    return unbox(source, Dataset)


_PREFETCHED = _NAMED | {"slack_period": 0, "legacy_autotune": True, "buffer_size_min": 0}
_CHOICES = "".join(f", optimizations_{x}: string" for x in ("enabled", "disabled", "default"))
for _name, _more, _hints, _kernel in (
    ("PrefetchDataset", ", buffer_size: int64", _PREFETCHED, _tuned),
    ("ModelDataset", "", {"algorithm": 0, "cpu_budget": 0, "ram_budget": 0}, _tuned),
    ("MaxIntraOpParallelismDataset", ", max_intra_op_parallelism: int64", {}, _tuned),
    ("FinalizeDataset", "", {"has_captured_ref": False}, _tuned),
    ("OptimizeDataset", ", optimizations: string", {}, _optimised),
    ("OptimizeDatasetV2", _CHOICES, {}, _optimised),
):
    _dataset(f"input_dataset: variant{_more}", _hints, _name)(_kernel)
