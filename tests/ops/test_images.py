"""Image and box ops over more layouts and sizes than the table holds."""

import struct

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from headrace._src.base import dtypes, errors
from tests.ops import image_samples, modes, oracle
from tests.ops.table import Case

FILES = image_samples.files()
seeded = settings(derandomize=True, deadline=None, max_examples=120)
seeds = st.integers(0, 2**32 - 1)


def ours(name, *inputs, **attrs):
    case = Case(name, *inputs, **attrs)
    return modes.by_kernel(case, case.arrays(None))


def assert_identical(name, *inputs, **attrs):
    """Bit for bit: a resized image is often truncated to integers, and a box's index is exact."""
    case = Case(name, *inputs, **attrs)
    arrays = case.arrays(None)
    want = oracle.call(case, arrays)
    for got in (modes.by_kernel(case, arrays), modes.by_expansion(case, arrays) or want):
        for pair in zip(got, want, strict=True):
            np.testing.assert_array_equal(*pair, strict=True)


@seeded
@given(st.lists(st.integers(1, 700), min_size=2, max_size=2), st.integers(0, 2), st.booleans())
def test_resizing_between_any_sizes(sizes, setting, is_wide):
    old, new = ([3, size] if is_wide else [size, 5] for size in sizes)
    image = image_samples.noise(1, *old, 3)
    attrs = {"align_corners": setting == 1, "half_pixel_centers": setting == 2}
    for name in ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"):
        assert_identical(name, image, new, **attrs)
    assert_identical("ResizeArea", image, new, align_corners=setting == 1)


@seeded
@given(
    st.integers(1, 300),
    st.integers(1, 300),
    st.sampled_from(["lanczos3", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"]),
    st.booleans(),
)
def test_filtering_between_any_sizes(old, new, kernel_type, antialias):
    image = image_samples.noise(1, old, 2, 1) / np.float32(255)
    scale = np.float32([new, 2]) / np.float32([old, 2])
    inputs = (image, [new, 2], scale, [0.0, 0.0])
    case = Case("ScaleAndTranslate", *inputs, kernel_type=kernel_type, antialias=antialias)
    arrays = case.arrays(None)
    oracle.assert_matches(modes.by_kernel(case, arrays), oracle.call(case, arrays))


@seeded
@given(seeds, st.integers(1, 40), st.sampled_from(["bilinear", "nearest"]))
def test_cropping_boxes_that_end_on_the_edge(seed, size, method):
    random = np.random.default_rng(seed)
    image = image_samples.noise(2, *random.integers(1, 60, 2), 3)
    boxes, owners = np.float32(random.integers(-1, 11, (20, 4)) / 10), np.arange(20) % 2
    assert_identical("CropAndResize", image, boxes, np.int32(owners), [size, 7], method=method)


@seeded
@given(seeds, st.sampled_from([3, 130, 700, 6000]), st.sampled_from([1, 20, 100, 2000]))
def test_suppression_with_ties_in_scores_and_overlaps(seed, count, room):
    random = np.random.default_rng(seed)
    boxes = np.float32(random.integers(0, random.choice([4, 12, 99]), (count, 4)))
    scores = np.float32(random.integers(-20, 50, count))
    limit = random.choice([0.0, 0.25, 0.5, 1.0]).item()
    assert_identical("NonMaxSuppressionV3", boxes, scores, room, limit, -10.0)


@seeded
@given(seeds, st.sampled_from([5, 300, 2000]), st.floats(0.01, 1))
def test_soft_suppression(seed, count, sigma):
    random = np.random.default_rng(seed)
    boxes, scores = random.random((count, 4), np.float32), random.random(count, np.float32)
    case = Case("NonMaxSuppressionV5", boxes, scores, 30, 0.5, 0.05, sigma)
    arrays = case.arrays(None)
    oracle.assert_matches(modes.by_kernel(case, arrays), oracle.call(case, arrays))


@seeded
@given(st.floats(-9, 1), st.floats(1.5, 20), st.integers(2, 9), st.booleans())
def test_fake_quantisation_between_levels(low, high, num_bits, narrow_range):
    step = (high - low) / (2**num_bits - 1 - narrow_range)
    inputs = np.float32(np.arange(-1100, 1100) * step / 2)
    attrs = {"num_bits": num_bits, "narrow_range": narrow_range}
    assert_identical("FakeQuantWithMinMaxArgs", inputs, min=low, max=high, **attrs)
    assert_identical("FakeQuantWithMinMaxVars", inputs, low, high, **attrs)
    assert_identical("FakeQuantWithMinMaxVarsPerChannel", inputs[:, None], [low], [high], **attrs)


@pytest.mark.parametrize("name", FILES)
def test_decoding_to_each_channel_count(name):
    contents = np.array(FILES[name], object)
    for channels in (0,) if name == "webp-animated" else (0, 1, 3, 4):
        for dtype in (dtypes.uint8, dtypes.uint16)[: 1 + name.startswith("png")]:
            try:
                assert_identical("DecodeImage", contents, channels=channels, dtype=dtype)
            except tf.errors.InvalidArgumentError:
                assert channels
                with pytest.raises(errors.InvalidArgumentError, match="channels"):
                    ours("DecodeImage", contents, channels=channels, dtype=dtype)


@seeded
@given(seeds, st.integers(0, 2), st.sampled_from([1, 2, 4]))
def test_cropping_a_jpeg_anywhere(seed, subsampling, ratio):
    random = np.random.default_rng(seed)
    size = random.integers(33, 90, 2)
    data = image_samples.saved(
        image_samples.picture("RGB", *size.tolist()), "JPEG", subsampling=subsampling
    )
    corner = random.integers(0, size // ratio - 3) // 2 * random.integers(1, 3)
    window = np.int32([*corner, *random.integers(3, size // ratio - corner + 1)])
    assert_identical("DecodeAndCropJpeg", np.array(data, object), window, ratio=ratio)


@seeded
@given(st.sampled_from(sorted(FILES)), st.integers(0, 999), st.integers(0, 255), st.booleans())
def test_damage_gives_an_image_or_a_clear_error(name, place, byte, is_cut):
    data = bytearray(FILES[name])
    data[place % len(data)] = byte
    data = bytes(data[: place + 1] if is_cut else data)
    try:
        (image,) = ours("DecodeImage", np.array(data, object))
    except errors.OpError as error:
        assert "got" in error.message or "damaged" in error.message
    else:
        assert image.ndim in (3, 4)


def claiming_huge_size(name):
    data, huge = FILES[name], struct.pack(">HH", 0x7F7F, 0x7F7F)
    if name == "webp":
        return data.replace(struct.pack("<HH", 35, 21), struct.pack("<HH", 13_370, 13_388))
    if name == "gif":
        return data.replace(struct.pack("<HH", 35, 21), huge)
    return data.replace(struct.pack(">HH", 21, 35), huge)


@pytest.mark.parametrize(
    "data",
    [*map(claiming_huge_size, ["gif", "jpeg-2", "webp"]), image_samples.png(2, 8, rows=2**30)],
    ids=["gif", "jpeg", "webp", "png"],
)
def test_a_huge_size_is_refused(data):
    with pytest.raises(errors.ResourceExhaustedError):
        ours("DecodeImage", np.array(data, object))


@pytest.mark.parametrize(
    ("data", "attrs"),
    [
        (FILES["jpeg-2"][:-100], {"try_recover_truncated": True}),
        (image_samples.saved(image_samples.picture("RGB", 3, 3), "JPEG"), {"ratio": 2}),
        (image_samples.saved(image_samples.picture("CMYK"), "JPEG", subsampling=2), {}),
        (image_samples.png(2, 16, extra=image_samples.chunk(b"sRGB", b"\0")), {"channels": 1}),
    ],
    ids=["truncated", "too small to scale", "unusual subsampling", "16-bit gamma"],
)
def test_pixels_that_would_differ_are_refused(data, attrs):
    with pytest.raises(errors.UnimplementedError):
        ours("DecodeJpeg", np.array(data, object), **attrs)
