"""Matrix products, convolutions and Fourier transforms."""

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core.registry import raw
from headrace._src.core.spec import Spec
from headrace._src.mlir import hlo
from headrace._src.mlir.lowering import rule
from headrace._src.mlir.rules.elementwise import conjugate
from headrace._src.mlir.terms import Term
from headrace._src.mlir.text import integers, pairs
from headrace._src.opkit import convolutions, windows
from headrace._src.opkit.windows import Window

# Or a GPU would round float32 operands to TF32's ten bits.
_FULL_PRECISION = "[#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]"


def _contracted(x: Term, y: Term, left: Sequence[Any], right: Sequence[Any], kept: Any) -> Term:
    """The sum of products over the labels that both have and the result has not."""
    batch = [label for label in left if label in right and label in kept]
    summed = [label for label in left if label not in kept]
    made = batch + [label for label in (*left, *right) if label not in (*batch, *summed)]
    sizes = dict(zip((*left, *right), (*x.static, *y.static), strict=True))
    numbers = ", ".join(
        f"{side}_{kind}_dimensions = {[labels.index(label) for label in chosen]}"
        for kind, chosen in (("batching", batch), ("contracting", summed))
        for side, labels in (("lhs", left), ("rhs", right))
    )
    product = hlo.emit(
        "dot_general",
        [x, y],
        x.dtype,
        [sizes[label] for label in made],
        dot_dimension_numbers=f"#stablehlo.dot<{numbers}>",
        precision_config=_FULL_PRECISION,
    )
    return hlo.transpose(product, [made.index(label) for label in kept])


@rule("MatMul")
def _matmul(a: Term, b: Term, *, transpose_a: bool, transpose_b: bool) -> Term:
    return _contracted(a, b, "ki" if transpose_a else "ik", "jk" if transpose_b else "kj", "ij")


@rule("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _batch_matmul(x: Term, y: Term, *, adj_x: bool, adj_y: bool, result: Spec) -> Term:
    batch = result.static[:-2]

    def labelled(term: Term, matrix: str, is_adjoint: bool) -> tuple[Term, list[Any]]:
        """Without the axes along which it broadcasts."""
        own = enumerate(term.static[:-2], len(result.static) - len(term.static))
        axes = [axis for axis, size in own if size > 1]
        term = raw.Cast(term, DstT=result.dtype)
        term = hlo.reshape(term, [*(batch[axis] for axis in axes), *term.static[-2:]])
        return (conjugate(term), [*axes, *matrix[::-1]]) if is_adjoint else (term, [*axes, *matrix])

    (x, left), (y, right) = labelled(x, "ik", adj_x), labelled(y, "kj", adj_y)
    kept = [*(axis for axis, size in enumerate(batch) if size > 1), "i", "j"]
    return hlo.reshape(_contracted(x, y, left, right, kept), result.static)


@rule("Einsum", is_core=True)
def _einsum(inputs: list[Term], *, equation: str, result: Spec) -> Term | None:
    if not all(term.size for term in inputs):
        return hlo.full(result.static, 0, result.dtype)
    sources, _, kept = equation.partition("->")
    terms = sources.split(",")
    if len(terms) != 2 or "." in equation or any(len(set(t)) < len(t) for t in (*terms, kept)):
        return None
    return _contracted(inputs[0], inputs[1], terms[0], terms[1], kept)


def _convolved(
    x: Term, weights: Term, layouts: str, shape: Sequence[int], window: Window, **more: Any
) -> Term:
    """`layouts` names the axes of both inputs and the result, with `*` for the spatial ones."""
    spatial = ", ".join(map(str, range(len(window))))
    attributes = {
        "window_strides": integers(axis.stride for axis in window),
        "padding": pairs((axis.before, hlo.after(axis)) for axis in window),
        "rhs_dilation": integers(axis.dilation for axis in window),
        "dimension_numbers": f"#stablehlo.conv<{layouts.replace('*', spatial)}>",
        "feature_group_count": "1 : i64",
        "batch_group_count": "1 : i64",
        "precision_config": _FULL_PRECISION,
    }
    return hlo.emit("convolution", [x, weights], x.dtype, shape, **attributes | more)


def _grouped(shape: tuple[int, ...], is_depthwise: bool) -> tuple[int, ...]:
    return (*shape[:2], 1, shape[2] * shape[3]) if is_depthwise else shape


def _window(shape: Sequence[int], taps: tuple[int, ...], attrs: Any) -> tuple[Window, int, str]:
    """The window over images of this shape, the count of groups, and the images' layout."""
    data_format = convolutions.format_of(attrs)
    _, sizes, depth = windows.split(shape, data_format)
    layout = "[{}, {}, *]" if windows.is_channels_first(data_format) else "[{}, *, {}]"
    return convolutions.slide_of(attrs).over(sizes, taps[:-2]), depth // taps[-2], layout


def _forward(is_depthwise: bool) -> Callable[..., Term]:
    def lower(x: Term, weights: Term, *, result: Spec, **attrs: Any) -> Term:
        if not x.size:
            return hlo.full(result.static, 0, x.dtype)
        weights = hlo.reshape(weights, _grouped(weights.static, is_depthwise))
        window, groups, layout = _window(x.static, weights.static, attrs)
        layouts = f"{layout}x[*, i, o]->{layout}".format(*"bfbf")
        count = f"{groups} : i64"
        return _convolved(x, weights, layouts, result.static, window, feature_group_count=count)

    return lower


def _for_input(is_depthwise: bool) -> Callable[..., Term]:
    def lower(like: Term, weights: Term, grad: Term, *, result: Spec, **attrs: Any) -> Term:
        if not grad.size:
            return hlo.full(result.static, 0, grad.dtype)
        *taps, depth, outputs = shape = _grouped(weights.static, is_depthwise)
        window, groups, layout = _window(result.static, shape, attrs)
        rank = len(window)
        weights = hlo.reshape(weights, [*taps, depth, groups, outputs // groups])
        weights = hlo.transpose(weights, [*range(rank), rank + 1, rank, rank + 2])
        weights = hlo.reshape(weights, [*taps, groups * depth, outputs // groups])
        return _convolved(
            grad,
            hlo.reverse(weights, range(rank)),
            f"{layout}x[*, o, i]->{layout}".format(*"bfbf"),
            result.static,
            window,
            window_strides=integers([1] * rank),
            padding=pairs(
                (hlo.span(a) - 1 - a.before, hlo.span(a) - 1 - hlo.after(a)) for a in window
            ),
            lhs_dilation=integers(axis.stride for axis in window),
            feature_group_count=f"{groups} : i64",
        )

    return lower


def _for_filter(is_depthwise: bool) -> Callable[..., Term]:
    def lower(x: Term, like: Term, grad: Term, *, result: Spec, **attrs: Any) -> Term:
        if not grad.size or not x.size:
            return hlo.full(result.static, 0, grad.dtype)
        shape = _grouped(result.static, is_depthwise)
        window, groups, layout = _window(x.static, shape, attrs)
        # The batch and the channels change places, and so do the strides and the dilations.
        swapped = {
            "window_strides": integers(axis.dilation for axis in window),
            "rhs_dilation": integers(axis.stride for axis in window),
            "batch_group_count": f"{groups} : i64",
        }
        layouts = f"{layout}x{layout}->[*, b, f]".format(*"fbio")
        return hlo.reshape(_convolved(x, grad, layouts, shape, window, **swapped), result.static)

    return lower


def _versions(kind: str) -> str:
    return " ".join(f"Conv{rank}DBackprop{kind}{v}" for rank in "23" for v in ("", "V2"))


rule("Conv2D Conv3D")(_forward(False))
rule("DepthwiseConv2dNative")(_forward(True))
rule(_versions("Input"))(_for_input(False))
rule("DepthwiseConv2dNativeBackpropInput")(_for_input(True))
rule(_versions("Filter"))(_for_filter(False))
rule("DepthwiseConv2dNativeBackpropFilter")(_for_filter(True))


def _fourier(kind: str, rank: int) -> Callable[..., Term]:
    def lower(x: Term, *given: Term, result: Spec) -> Term:
        if not x.size:
            return hlo.full(result.static, 0, result.dtype)
        lengths = given[0].known().tolist() if given else x.static[-rank:]
        needed = [*lengths[:-1], lengths[-1] // 2 + 1] if kind == "IRFFT" else lengths
        x = hlo.sliced(x, list(map(range, (*x.static[:-rank], *needed))))
        attributes = {"fft_type": f"#stablehlo<fft_type {kind}>", "fft_length": integers(lengths)}
        return hlo.emit("fft", [x], result.dtype, result.static, **attributes)

    return lower


for _kind in ("FFT", "IFFT", "RFFT", "IRFFT"):
    for _rank, _suffix in enumerate(("", "2D", "3D"), 1):
        rule(f"{_kind}{_suffix} Batch{_kind}{_suffix}" if "R" not in _kind else _kind + _suffix)(
            _fourier(_kind, _rank)
        )
