"""Optionals: the variants in which TF2 branches pass on what only one of them computes."""

from collections.abc import Sequence
from typing import Any

from headrace._src.opkit import Array, DType, Shape, Spec, invalid, op, unbox
from headrace._src.opkit.gradients import dims_of
from headrace._src.opkit.sequences import check_element
from headrace._src.opkit.shapes import merge
from headrace._src.opkit.types import ANY
from headrace._src.opkit.variants import Optional


@op("components: Toutput_types -> optional: variant", Toutput_types=ANY.listed())
def OptionalFromValue(components: list[Array], *, Toutput_types: tuple[DType, ...]) -> Optional:
    return Optional(components, Toutput_types)


@op("-> optional: variant")
def OptionalNone() -> Optional:
    return Optional(None)


@op("optional: variant -> has_value: bool")
def OptionalHasValue(optional: Array) -> bool:
    return unbox(optional, Optional).components is not None


OptionalFromValue.shape(lambda components: ())
OptionalNone.shape(lambda: ())
OptionalHasValue.shape(lambda optional: optional.dims(0, "the optional"))


@op("optional: variant -> components: output_types", output_types=ANY.listed())
def OptionalGetValue(
    optional: Array, *, output_types: tuple[DType, ...], output_shapes: tuple[Shape, ...]
) -> Sequence[Array]:
    source = unbox(optional, Optional)
    if source.components is None:
        raise invalid("the optional must have a value")
    if source.dtypes != output_types:
        raise invalid(f"the optional must hold {list(output_types)}, got {list(source.dtypes)}")
    for component, shape in zip(source.components, output_shapes, strict=True):
        check_element(shape, component.shape)
    return source.components


@OptionalGetValue.shape
def _get_value_shape(optional: Spec, *, output_types: Any, output_shapes: Any) -> Any:
    optional.dims(0, "the optional")
    merge(len(output_types), len(output_shapes), "the numbers of dtypes and shapes")
    return output_shapes


@OptionalFromValue.gradient("components")
def _from_value_gradient(grad: Any, like_components: Any, *, Toutput_types: Any) -> Any:
    shapes = tuple(map(dims_of, like_components))
    return OptionalGetValue(grad, output_types=Toutput_types, output_shapes=shapes)


OptionalGetValue.gradient("optional")(lambda grad: OptionalFromValue(grad))
