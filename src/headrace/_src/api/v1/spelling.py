"""The names of `compat.v1` that are TF2's functions, as they are or with other parameters.

`names.txt` has a line for each: the TF1 name, the TF2 name and, if they differ, TF1's parameters.
`tools/index_v1.py` writes it. A function that TF1 defines apart gets a line only if it is in
`RESPELLED`, so a name whose meaning changed never takes the new meaning unseen.
"""

import ast
import functools
import importlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from headrace._src.api.out_of_scope import absent
from headrace._src.base import dtypes
from headrace._src.base.lazy import lazy_exports, picklable

ROOT = "headrace.compat.v1"
_REDUCES = "reduction_indices=axis keep_dims=keepdims"
_CHECKS = """equal greater greater_equal less less_equal near negative non_negative non_positive
    none_equal positive rank rank_at_least rank_in"""
_FILTER = "filter=filters"
_REDUCTIONS = "all any logsumexp max mean min prod sum"
_REORDERED = """boolean_mask case debugging.assert_integer debugging.assert_scalar
    debugging.assert_shapes debugging.assert_type executing_eagerly foldl foldr gather gather_nd
    image.draw_bounding_boxes image.extract_patches io.decode_csv io.parse_example
    io.parse_single_example io.serialize_many_sparse io.serialize_sparse map_fn math.bincount
    math.confusion_matrix math.in_top_k nn.crelu nn.depth_to_space
    nn.sigmoid_cross_entropy_with_logits nn.space_to_depth
    nn.sparse_softmax_cross_entropy_with_logits pad random.poisson scalar_mul scan shape size
    sparse.segment_mean sparse.segment_sqrt_n sparse.segment_sum strings.length strings.substr
    transpose"""

# For each TF2 function, what became of the parameters that only TF1 has: `old=new`, or a bare name
# for a hint that changes no result.
RESPELLED = {
    **dict.fromkeys(_REORDERED.split(), ""),
    **{f"reduce_{each}": _REDUCES for each in _REDUCTIONS.split()},
    **{f"debugging.assert_{each}": "data summarize" for each in _CHECKS.split()},
    "argmax": "dimension=axis",
    "argmin": "dimension=axis",
    "convert_to_tensor": "preferred_dtype=dtype_hint",
    "debugging.assert_all_finite": "t=x msg=message",
    "expand_dims": "dim=axis",
    "image.crop_and_resize": "box_ind=box_indices",
    "io.decode_raw": "bytes=input_bytes",
    "math.count_nonzero": f"input_tensor=input {_REDUCES}",
    "math.log_softmax": "dim=axis",
    "math.softmax": "dim=axis",
    "nn.avg_pool2d": "value=input",
    "nn.batch_norm_with_global_normalization": "t=input m=mean v=variance",
    "nn.conv1d": "value=input use_cudnn_on_gpu",
    "nn.conv2d": f"{_FILTER} use_cudnn_on_gpu",
    "nn.conv2d_transpose": f"value=input {_FILTER}",
    "nn.conv3d": _FILTER,
    "nn.conv3d_transpose": f"value=input {_FILTER}",
    "nn.convolution": f"{_FILTER} dilation_rate=dilations",
    "nn.depthwise_conv2d": "rate=dilations",
    "nn.max_pool": "value=input",
    "nn.max_pool_with_argmax": "Targmax=output_dtype",
    "nn.pool": "dilation_rate=dilations",
    "nn.separable_conv2d": "rate=dilations",
    "nn.sufficient_statistics": "keep_dims=keepdims",
    "nn.weighted_cross_entropy_with_logits": "targets=labels",
    "nn.weighted_moments": "keep_dims=keepdims",
    "norm": "keep_dims=keepdims",
    "ones_like": "tensor=input optimize",
    "reverse_sequence": "seq_dim=seq_axis batch_dim=batch_axis",
    "sparse.add": "thresh=threshold",
    "sparse.reduce_max": "reduction_axes=axis keep_dims=keepdims",
    "sparse.reduce_sum": "reduction_axes=axis keep_dims=keepdims",
    "squeeze": "squeeze_dims=axis",
    "strings.reduce_join": _REDUCES,
    "strings.to_hash_bucket": "string_tensor=input",
    "strings.to_number": "string_tensor=input",
    "tuple": "",
    "zeros_like": "tensor=input optimize",
}


def either(old_name: str, old: Any, new_name: str, new: Any) -> Any:
    """The argument that has two spellings."""
    if old is not None and new is not None:
        raise ValueError(f"{old_name} and {new_name} are one argument; give only one of them")
    return new if old is None else old


def _signature(text: str) -> inspect.Signature:
    definition: Any = ast.parse(f"def f{text}: pass").body[0]
    names = [each.arg for each in definition.args.args]
    defaults = [
        dtypes.as_dtype(each.id) if isinstance(each, ast.Name) else ast.literal_eval(each)
        for each in definition.args.defaults
    ]
    defaults[:0] = [inspect.Parameter.empty] * (len(names) - len(defaults))
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature(
        [inspect.Parameter(n, kind, default=d) for n, d in zip(names, defaults, strict=True)]
    )


@functools.cache
def _resolved(path: str, parameters: str = "") -> Any:
    target: Any = functools.reduce(getattr, path.split("."), importlib.import_module("headrace"))
    if not parameters:
        return target
    signature, taken = _signature(parameters), inspect.signature(target).parameters
    changes = [entry.partition("=")[::2] for entry in RESPELLED[path].split()]

    @functools.wraps(target)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        for old, new in changes:
            if new:
                given[new] = either(old, given.pop(old), new, given.get(new))
            elif old not in taken:
                del given[old]
        wanted = {
            name: value
            for name, value in given.items()
            if value is not None or taken[name].default is inspect.Parameter.empty
        }
        return target(**wanted)

    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    return wrapper


@functools.cache
def table() -> dict[str, dict[str, list[str]]]:
    """For each module, each name's TF2 name and TF1 parameters."""
    found: dict[str, dict[str, list[str]]] = {}
    for line in Path(__file__).with_name("names.txt").read_text(encoding="utf-8").splitlines():
        path, *rest = line.split(" ", 2)
        module, _, name = path.rpartition(".")
        found.setdefault(module, {})[name] = rest
    return found


def v1_exports(
    module_name: str, sources: dict[str, str], submodules: str = "", left_out: str = ""
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Like `lazy_exports`, with the module's lines of the table as well.

    The names in `left_out` can be mentioned, as programs do when they are imported, but not used.
    """
    find_own, _, own = lazy_exports(module_name, sources, submodules)
    lines = table().get(module_name.removeprefix(ROOT).lstrip("."), {})
    exported = sorted({*own, *lines})

    def find(name: str) -> Any:
        if name in left_out.split():
            return absent(f"{module_name}.{name}".removeprefix("headrace."))
        if name in own or name not in lines:
            return find_own(name)
        setattr(sys.modules[module_name], name, found := _resolved(*lines[name]))
        return picklable(found, module_name, name)

    return find, lambda: exported, exported
