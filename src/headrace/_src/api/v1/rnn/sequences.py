"""Runs a cell along sequences: in a loop, or with a copy of its nodes for each step."""

from typing import Any

from headrace._src.api import control_flow
from headrace._src.api.arrays.shapes import transpose
from headrace._src.api.idioms import all_axes, cast, require, size_at
from headrace._src.api.v1.rnn.cells import check_cell
from headrace._src.api.v1.variable_scopes import variable_scope
from headrace._src.base import dtypes
from headrace._src.core.conversion import convert
from headrace._src.core.registry import raw
from headrace._src.core.tensor import Tensor
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.structures import nest
from headrace._src.structures.tensor_array import TensorArray

NAMES_ITS_NODES = True


def _tensors(structure: Any) -> Any:
    return nest.map_structure(lambda x: x if isinstance(x, TensorArray) else convert(x), structure)


def _swapped(x: Tensor) -> Tensor:
    """With the batch and the time in each other's place."""
    if x.ndim is None:
        return transpose(x, raw.ConcatV2([[1, 0], raw.Range(2, raw.Rank(x), 1)], 0))
    return transpose(x, [1, 0, *range(2, x.ndim)])


def _common_size(tensors: list[Tensor], axis: int, label: str) -> Any:
    sizes = [size_at(each, axis) for each in tensors]
    if len(fixed := {each for each in sizes if isinstance(each, int)}) > 1:
        raise ValueError(f"all inputs must have the same {label}, got {sorted(fixed)}")
    return fixed.pop() if fixed else sizes[0]


def _start(cell: Any, given: Any, batch: Any, dtype: Any) -> Any:
    if given is not None:
        return _tensors(given)
    if not dtype:
        raise ValueError("without an initial state, a dtype must be given")
    if hasattr(cell, "get_initial_state"):
        return cell.get_initial_state(inputs=None, batch_size=convert(batch), dtype=dtype)
    return cell.zero_state(convert(batch), dtype)


def _lengths(given: Any, batch: Any) -> Tensor | None:
    if given is None:
        return None
    lengths = cast(given, dtypes.int32)
    if lengths.ndim not in (None, 1):
        raise ValueError(f"sequence_length must be a vector, got the shape {lengths.shape}")
    fits = raw.Equal(size_at(lengths, 0), batch)
    require(fits, "sequence_length must have one length for each sequence of the batch")
    return lengths


def _unless(is_over: Tensor, old: Any, new: Any) -> Any:
    """`new`, but `old` for the sequences that have ended. With no `old`, zeros for those."""

    def chosen(before: Any, after: Any) -> Any:
        if isinstance(after, TensorArray) or (after := convert(after)).ndim == 0:
            return after
        return raw.Select(is_over, raw.ZerosLike(after) if before is None else before, after)

    flat = nest.flatten(new)
    olds = [None] * len(flat) if old is None else nest.flatten(old)
    return nest.pack_sequence_as(new, [chosen(*pair) for pair in zip(olds, flat, strict=True)])


def _shaped_like(old: Any, new: Any) -> Any:
    """A loop's state keeps its structure and shapes, even where a step hides them."""
    nest.assert_same_structure(old, new, check_types=False)
    flat = nest.flatten(_tensors(new))
    for before, after in zip(nest.flatten(old), flat, strict=True):
        if isinstance(after, Tensor):
            after.set_shape(before.shape)
    return nest.pack_sequence_as(old, flat)


def _step(cell: Any, inputs: Any, state: Any, time: Any, lengths: Tensor | None) -> Any:
    output, after = cell(inputs, state)
    if lengths is None:
        return output, after
    is_over = lengths <= time
    return _unless(is_over, None, output), _unless(is_over, state, after)


def _item_shape(batch: Any, size: Any) -> TensorShape:
    if isinstance(size, Tensor):
        return TensorShape([None, None] if size.ndim == 0 else None)
    rest = size if isinstance(size, TensorShape) else TensorShape([size])
    return TensorShape([batch if isinstance(batch, int) else None]).concatenate(rest)


def _state_dtype(dtype: Any, state: Any) -> Any:
    if dtype is None and len(found := {each.dtype for each in nest.flatten(state)}) != 1:
        raise ValueError(f"a dtype must be given, as the state has {len(found)} of them")
    return found.pop() if dtype is None else dtype


def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """The outputs and the last state, for inputs of shape [batch, time, ...].

    Past a sequence's length its outputs are zero, and its state stays as it is.
    """
    check_cell("cell", cell)
    with variable_scope(scope or "rnn"):
        flat = [convert(x) if time_major else _swapped(convert(x)) for x in nest.flatten(inputs)]
        for each in flat:
            each.shape.with_rank_at_least(3)
        steps, batch = _common_size(flat, 0, "length"), _common_size(flat, 1, "batch size")
        lengths = _lengths(sequence_length, batch)
        state = _start(cell, initial_state, batch, dtype)
        sources = [TensorArray(x.dtype, steps, element_shape=x.shape[1:]).unstack(x) for x in flat]
        shapes = [_item_shape(batch, size) for size in nest.flatten(cell.output_size)]
        dtype = _state_dtype(dtype, state)
        sinks = [TensorArray(dtype, steps, element_shape=shape) for shape in shapes]
        bound, forms = steps, [state]  # The result has the kinds of tuple that the cell gives.
        if lengths is not None:  # One step at least, which gives the outputs their shape.
            bound = raw.Minimum(steps, raw.Maximum(raw.Max(lengths, 0), 1))

        def body(time: Tensor, sinks: list[Any], state: Any) -> Any:
            items = nest.pack_sequence_as(inputs, [each.read(time) for each in sources])
            output, after = _step(cell, items, state, time, lengths)
            forms[0] = after
            pairs = zip(sinks, nest.flatten(output), strict=True)
            return time + 1, [sink.write(time, x) for sink, x in pairs], _shaped_like(state, after)

        _, sinks, state = control_flow.while_loop(
            lambda time, *_: time < bound, body, (convert(0), sinks, state)
        )
        outputs = [each.stack() for each in sinks]
        for each, shape in zip(outputs, shapes, strict=True):
            each.set_shape(TensorShape([steps if isinstance(steps, int) else None]) + shape)
        outputs = outputs if time_major else list(map(_swapped, outputs))
        state = nest.pack_sequence_as(forms[0], nest.flatten(state))
        return nest.pack_sequence_as(cell.output_size, outputs), state


def _reversed(x: Any, lengths: Any, time_axis: int) -> Tensor:
    if lengths is None:
        return raw.ReverseV2(x, [time_axis])
    return raw.ReverseSequence(x, lengths, seq_dim=time_axis, batch_dim=1 - time_axis)


def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
) -> tuple[Any, Any]:
    """`dynamic_rnn` forwards and backwards: the pair of outputs, and the pair of last states."""

    def turned(structure: Any) -> Any:
        axis = int(not time_major)
        return nest.map_structure(lambda x: _reversed(x, sequence_length, axis), structure)

    def run(cell: Any, items: Any, state: Any, inner: Any) -> Any:
        return dynamic_rnn(
            cell, items, sequence_length, state, dtype, None, False, time_major, inner
        )

    with variable_scope(scope or "bidirectional_rnn"):
        with variable_scope("fw") as inner:
            forward, last = run(cell_fw, inputs, initial_state_fw, inner)
        with variable_scope("bw") as inner:
            backward, first = run(cell_bw, turned(inputs), initial_state_bw, inner)
    return (forward, turned(backward)), (last, first)


def _check_steps(inputs: Any) -> None:
    if not nest.is_nested(inputs):
        raise TypeError(f"inputs must be a list with an item for each step, got {inputs!r:.80}")
    if not inputs:
        raise ValueError("inputs must have at least one step")


def static_rnn(
    cell: Any,
    inputs: Any,
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any]:
    """A list of outputs and the last state, for a list with the input of each step."""
    check_cell("cell", cell)
    _check_steps(inputs)
    with variable_scope(scope or "rnn") as opened:
        batch = _common_size(nest.flatten(_tensors(inputs[0])), 0, "batch size")
        lengths = _lengths(sequence_length, batch)
        outputs, state = [], _start(cell, initial_state, batch, dtype)
        for time, items in enumerate(inputs):
            output, state = _step(cell, items, state, time, lengths)
            outputs.append(output)
            opened.reuse_variables()
        return outputs, state


def static_bidirectional_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
) -> tuple[list[Any], Any, Any]:
    """`static_rnn` forwards and backwards: the outputs side by side, and the two last states."""

    def turned(steps: Any) -> list[Any]:
        if sequence_length is None:
            return list(reversed(steps))
        stacks = [raw.Pack(list(each)) for each in zip(*map(nest.flatten, steps), strict=True)]
        parts = [raw.Unpack(_reversed(x, sequence_length, 0), num=len(steps)) for x in stacks]
        return [nest.pack_sequence_as(steps[0], list(each)) for each in zip(*parts, strict=True)]

    _check_steps(inputs)
    with variable_scope(scope or "bidirectional_rnn"):
        with variable_scope("fw") as inner:
            rest = dtype, sequence_length, inner
            forward, last = static_rnn(cell_fw, inputs, initial_state_fw, *rest)
        with variable_scope("bw") as inner:
            rest = dtype, sequence_length, inner
            backward, first = static_rnn(cell_bw, turned(inputs), initial_state_bw, *rest)
    outputs = nest.map_structure(
        lambda *pair: raw.ConcatV2(list(pair), -1), forward, turned(backward)
    )
    return outputs, last, first


def raw_rnn(
    cell: Any,
    loop_fn: Any,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    scope: Any = None,
) -> tuple[Any, Any, Any]:
    """TensorArrays of what was emitted, the last state, and the last loop state.

    `loop_fn(time, output, state, loop_state)` gives which sequences have ended, the next input,
    the next state, what to emit and the next loop state. At first it is given only the time.
    """
    check_cell("cell", cell)
    if not callable(loop_fn):
        raise TypeError(f"loop_fn must be callable, got {loop_fn!r:.80}")
    with variable_scope(scope or "rnn"):
        is_over, items, state, example, extra = loop_fn(convert(0), None, None, None)
        items, state, has_extra = _tensors(items), _tensors(state), extra is not None
        batch = _common_size(nest.flatten(items), 0, "batch size")
        if example is None:
            example, dtype = cell.output_size, nest.flatten(state)[0].dtype
            kinds = [(dtype, size) for size in nest.flatten(example)]
        else:
            kinds = [(each.dtype, each.shape) for each in nest.flatten(example)]
        sinks = [
            TensorArray(dtype, 0, True, element_shape=_item_shape(batch, size))
            for dtype, size in kinds
        ]

        def body(
            time: Tensor, is_over: Tensor, items: Any, sinks: Any, state: Any, extra: Any
        ) -> Any:
            ends, following, after, emitted, changed = loop_fn(time + 1, *cell(items, state), extra)
            pairs = zip(sinks, nest.flatten(_unless(is_over, None, emitted)), strict=True)
            return (
                time + 1,
                _shaped_like(is_over, is_over | ends),
                _shaped_like(items, following),
                [sink.write(time, x) for sink, x in pairs],
                _shaped_like(state, _unless(is_over, state, after)),
                extra if changed is None else changed,
            )

        *_, sinks, state, extra = control_flow.while_loop(
            lambda _, is_over, *rest: ~raw.All(is_over, all_axes(is_over)),
            body,
            (convert(0), convert(is_over), items, sinks, state, extra if has_extra else convert(0)),
        )
        return nest.pack_sequence_as(example, sinks), state, extra if has_extra else None
