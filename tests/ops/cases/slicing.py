import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import ANY, QUANTIZED
from tests.ops.table import Case, Gradient, Rejects, rand

ONE = [dtypes.float32]
PLAIN = ANY - QUANTIZED


def strided(shape, *vectors, **masks):
    return Case("StridedSlice", rand(*shape), *vectors, only=ONE, **masks)


CASES = [
    Case("Slice", rand(3, 4), [1, 0], [2, 3]),
    Case("Slice", rand(3, 4), np.int64([1, 2]), np.int64([-1, -1]), only=ONE),
    Case("Slice", rand(3, 4), [3, 0], [-1, 4], only=ONE),
    Case("Slice", rand(), np.int32([]), np.int32([]), only=ONE),
    Rejects("Slice", rand(3), [2], [2], match="within"),
    Rejects("Slice", rand(3), [-1], [1], match="within"),
    Rejects("Slice", rand(3), [4], [-1], match="within"),
    Rejects("Slice", rand(3), [0], [-2], match="within"),
    Rejects("Slice", rand(3, 4), [0], [2], match="length"),
    Case("StridedSlice", rand(4, 5), [1, 0], [3, 5], [1, 2]),
    Case("StridedSlice", rand(4), [-1], [0], [1], shrink_axis_mask=1),
    strided((4, 5), [-1, 9], [-9, 0], [-1, -2]),
    strided((4, 5), [2, 2], [2, 2], [-1, 3], begin_mask=1, end_mask=3),
    strided((4, 5), [3], [1], [1]),
    strided((4, 5), [0, 0], [2**31 - 1, 9], [1, 7]),
    strided((4, 5), np.int64([2**40]), np.int64([-(2**40)]), np.int64([-1])),
    strided((4, 5), np.int16([1]), np.int16([3]), np.int16([1])),
    strided(
        (2, 3, 4),
        [0, 0, 1],
        [0, 0, 2],
        [1, 1, 1],
        new_axis_mask=1,
        ellipsis_mask=2,
        shrink_axis_mask=4,
    ),
    strided((2, 3), [0, 1], [0, 0], [0, 1], new_axis_mask=1, shrink_axis_mask=3, begin_mask=2),
    strided((2, 3), [0, 1], [0, 3], [1, 1], ellipsis_mask=1, new_axis_mask=1),
    strided((2, 3), [1], [2], [1], ellipsis_mask=4, end_mask=-1),
    strided((2, 3), np.int32([]), np.int32([]), np.int32([])),
    strided((), [0], [0], [1], new_axis_mask=1),
    strided((0, 3), [0, 1], [5, 0], [1, -1]),
    Rejects("StridedSlice", rand(3), [0], [1], [0], match="not be 0"),
    Rejects("StridedSlice", rand(3), [3], [4], [1], shrink_axis_mask=1, match="index"),
    Rejects("StridedSlice", rand(3), [-4], [4], [1], shrink_axis_mask=1, match="index"),
    Rejects("StridedSlice", rand(3), [1], [0], [-1], shrink_axis_mask=1, match="positive"),
    Rejects("StridedSlice", rand(3), [0, 0], [1, 1], [1, 1], match="at most"),
    Rejects("StridedSlice", rand(3), [0, 0], [1, 1], [1, 1], ellipsis_mask=3, match="ellipsis"),
    Rejects("StridedSlice", rand(3, 3), [0, 0], [1], [1, 1], match="lengths"),
    Case("StridedSliceGrad", [4, 5], [3, 1], [0, 2], [-2, 1], rand(2), shrink_axis_mask=2),
    Case("StridedSliceGrad", [3], [2], [1], [1], rand(0), only=ONE),
    Rejects("StridedSliceGrad", [4], [0], [2], [1], rand(3), match="dy"),
    Case("TensorStridedSliceUpdate", rand(4, 5), [3, 1], [0, 4], [-2, 1], rand(2, 3), only=PLAIN),
    Case("TensorStridedSliceUpdate", rand(4, 5), [1], [3], [1], rand(5), only=ONE),
    Case("TensorStridedSliceUpdate", rand(4, 5), [1], [3], [1], rand(1, 2, 1), only=ONE),
    Case(
        "TensorStridedSliceUpdate", rand(4), [1], [2], [1], rand(), shrink_axis_mask=1, only=PLAIN
    ),
    Case(
        "TensorStridedSliceUpdate",
        rand(4),
        [1],
        [1],
        [1],
        rand(3),
        only=ONE,
        gradient=Gradient(unchecked="the value does not broadcast to the empty slice"),
    ),
    Rejects("TensorStridedSliceUpdate", rand(4), [0], [2], [1], rand(3), match="broadcast"),
]
