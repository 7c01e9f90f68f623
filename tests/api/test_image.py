import numpy as np

from tests.api.comparing import eager_only, fails, on, table
from tests.api.test_random import after

_numbers = np.random.default_rng(4)
BATCH = _numbers.random((3, 5, 8, 3), np.float32)
IMAGE = BATCH[0]
BYTES = np.uint8(BATCH * 255)
LARGE, OTHER = _numbers.random((2, 2, 13, 15, 2), np.float32)
BOXES = np.float32([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0, 0, 0.5, 1], [2, 2, 3, 3], [0, 0, 0, 0]])
SCORES = np.float32([0.9, 0.95, 0.6, 0.3, 0.5])
OVERLAPS = _numbers.random((5, 5), np.float32)
METHODS = [
    "bilinear",
    "nearest",
    "bicubic",
    "area",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "mitchellcubic",
]
KINDS = ["uint8", "int8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64"]
SEED = [5, 6]

test_geometry = table(
    on(IMAGE)(lambda tf, x: [tf.image.flip_left_right(x), tf.image.flip_up_down(x)]),
    on(BYTES)(lambda tf, x: [tf.image.flip_left_right(x), tf.image.transpose(x)]),
    fails(lambda tf: tf.image.flip_left_right(IMAGE[0])),
    on(IMAGE)(lambda tf, x: [tf.image.rot90(x, k) for k in range(-1, 5)]),
    on(BATCH, 3)(lambda tf, x, k: [tf.image.rot90(x, k), tf.image.rot90(x, k + 1)]),
    on(BATCH)(lambda tf, x: tf.image.crop_to_bounding_box(x, 1, 2, 3, 4)),
    on(IMAGE, 1)(lambda tf, x, top: tf.image.pad_to_bounding_box(x, top, 2, 7, 10)),
    fails(lambda tf: tf.image.crop_to_bounding_box(IMAGE, 3, 2, 3, 4)),
    fails(lambda tf: tf.image.crop_to_bounding_box(IMAGE, tf.constant(3), 2, 3, 4)),
    fails(lambda tf: tf.image.pad_to_bounding_box(IMAGE, 3, 2, 7, 10)),
    on(BYTES)(lambda tf, x: [tf.image.resize_with_crop_or_pad(x, n, 13 - n) for n in (2, 8)]),
    fails(lambda tf: tf.image.resize_with_crop_or_pad(IMAGE, 0, 2)),
    on(BATCH)(lambda tf, x: [tf.image.central_crop(x, share) for share in (0.25, 0.5, 1.0)]),
    lambda tf: [tf.image.central_crop(BATCH, share) for share in (0.2, 0.6)],
    on(IMAGE, 0.5)(lambda tf, x, share: tf.image.central_crop(x, share)),
    fails(lambda tf: tf.image.central_crop(IMAGE, 0.0)),
    lambda tf: tf.image.extract_patches(BATCH, [1, 2, 3, 1], [1, 2, 2, 1], [1, 1, 1, 1], "SAME"),
    lambda tf: tf.image.extract_glimpse(BATCH[:1], (2, 2), [[0.1, 0.2]]),
    lambda tf: tf.image.extract_glimpse(BATCH[:1], (3, 3), [[4, 6]], False, False, "zero"),
)

test_resizing = table(
    on(BATCH)(lambda tf, x: [tf.image.resize(x, [8, 3], method) for method in METHODS]),
    lambda tf: [tf.image.resize(BYTES[0], (3, 5), how, antialias=True) for how in METHODS],
    lambda tf: tf.image.resize(BYTES, (5, 8), tf.image.ResizeMethod.BICUBIC),
    on(IMAGE, [4, 4])(lambda tf, x, size: tf.image.resize(x, size, preserve_aspect_ratio=True)),
    fails(lambda tf: tf.image.resize(IMAGE[:1], [2, 2], preserve_aspect_ratio=True)),
    fails(lambda tf: tf.image.resize(IMAGE[0], [2, 2])),
    fails(lambda tf: tf.image.resize(IMAGE, [2, 2, 3])),
    fails(lambda tf: tf.image.resize(IMAGE, [2.5, 2])),
    fails(lambda tf: tf.image.resize(IMAGE, [2, 2], "cubic")),
    on(BATCH)(lambda tf, x: [tf.image.resize_with_pad(x, n, 7) for n in (3, 7, 10)]),
    lambda tf: tf.image.resize_with_pad(BYTES[0], 4, 4, "nearest", antialias=True),
    lambda tf: tf.image.crop_and_resize(BATCH, BOXES[:3], [2, 0, 1], [3, 2]),
    lambda tf: tf.image.crop_and_resize(BYTES, BOXES[:2], [2, 0], [3, 3], "nearest", 7.0),
)

test_colour = table(
    lambda tf: [tf.image.convert_image_dtype(BYTES[0, 0], kind) for kind in KINDS],
    lambda tf: [tf.image.convert_image_dtype(IMAGE[0], kind) for kind in KINDS],
    lambda tf: [tf.image.convert_image_dtype([-2.0, 0.3, 2.0], kind, True) for kind in KINDS[:5]],
    lambda tf: [tf.image.convert_image_dtype(np.int16([-9, 999]), kind, True) for kind in KINDS],
    fails(lambda tf: tf.image.convert_image_dtype(IMAGE, tf.bool)),
    lambda tf: [tf.image.adjust_brightness(x, 0.2) for x in (IMAGE, BYTES, np.float64(IMAGE))],
    lambda tf: [tf.image.adjust_contrast(x, 2) for x in (IMAGE, BYTES)],
    lambda tf: [tf.image.adjust_gamma(x, 0.5, 1.2) for x in (IMAGE, BYTES)],
    lambda tf: [tf.image.adjust_hue(x, -0.2) for x in (IMAGE, BYTES)],
    lambda tf: [tf.image.adjust_saturation(x, 1.7) for x in (IMAGE, BYTES)],
    on(IMAGE, 0.5)(lambda tf, x, by: [tf.image.adjust_hue(x, by), tf.image.adjust_gamma(x, by)]),
    fails(lambda tf: tf.image.adjust_hue(IMAGE, 2.0)),
    fails(lambda tf: tf.image.adjust_gamma(IMAGE, -1)),
    on(IMAGE)(lambda tf, x: tf.image.adjust_jpeg_quality(x, 60)),
    lambda tf: tf.image.adjust_jpeg_quality(BYTES[0, ..., :1], 30, "INTEGER_ACCURATE"),
    on(BYTES)(lambda tf, x: tf.image.grayscale_to_rgb(tf.image.rgb_to_grayscale(x))),
    lambda tf: [tf.image.rgb_to_grayscale(IMAGE), tf.image.rgb_to_grayscale(IMAGE[0, 0])],
    fails(lambda tf: tf.image.grayscale_to_rgb(tf.constant(IMAGE))),
    lambda tf: [tf.image.rgb_to_hsv(IMAGE), tf.image.hsv_to_rgb(IMAGE)],
    eager_only(lambda tf: tf.image.rgb_to_hsv(np.float64(IMAGE))),
    on(np.float64(IMAGE))(lambda tf, x: [tf.image.rgb_to_yiq(x), tf.image.yiq_to_rgb(x)]),
    on(np.float64(IMAGE))(lambda tf, x: [tf.image.rgb_to_yuv(x), tf.image.yuv_to_rgb(x)]),
    on(BYTES)(lambda tf, x: tf.image.per_image_standardization(x)),
    lambda tf: tf.image.per_image_standardization(np.ones((2, 2, 1))),
    lambda tf: tf.image.decode_png(tf.image.encode_png(BYTES[0])),
    lambda tf: tf.image.decode_image(tf.image.encode_jpeg(BYTES[0]), 3),
)

test_measures = table(
    on(BATCH)(lambda tf, x: [tf.image.image_gradients(x), tf.image.sobel_edges(x)]),
    on(BATCH)(lambda tf, x: [tf.image.total_variation(x), tf.image.total_variation(x[0])]),
    fails(lambda tf: tf.image.image_gradients(tf.constant(IMAGE))),
    on(BATCH, IMAGE / 2)(lambda tf, x, y: tf.image.psnr(x, y, 1.0)),
    on(BYTES)(lambda tf, x: tf.image.psnr(x, x[::-1], 255)),
    fails(lambda tf: tf.image.psnr(tf.constant(IMAGE), tf.constant(IMAGE[1:]), 1.0)),
    on(LARGE, OTHER)(lambda tf, x, y: tf.image.ssim(x, y, 1.0)),
    on(BYTES)(lambda tf, x: tf.image.ssim(x[0], x[1], 255, 4, 0.8, 0.02, 0.05, True)),
    fails(lambda tf: tf.image.ssim(tf.constant(IMAGE), tf.constant(IMAGE), 1.0)),
    on(LARGE, (LARGE + OTHER) / 2)(
        lambda tf, x, y: tf.image.ssim_multiscale(x, y, 1.0, (0.2, 0.3, 0.5), 3)
    ),
)

test_boxes = table(
    on(BOXES, SCORES)(lambda tf, x, y: tf.image.non_max_suppression(x, y, 4)),
    lambda tf: tf.image.non_max_suppression(np.float64(BOXES), np.float64(SCORES), 9, 0.9, 0.55),
    lambda tf: tf.image.non_max_suppression_with_scores(BOXES, SCORES, 4, soft_nms_sigma=0.5),
    lambda tf: tf.image.non_max_suppression_overlaps(OVERLAPS, SCORES, 4, 0.6, 0.4),
    on(BOXES, SCORES)(lambda tf, x, y: tf.image.non_max_suppression_padded(x, y, 4)),
    lambda tf: tf.image.non_max_suppression_padded(BOXES[::2], SCORES[::2], 3, 0.5, 0.1, True),
    on(BOXES)(lambda tf, x: tf.image.non_max_suppression_padded(x, SCORES, 4, sorted_input=True)),
    lambda tf: tf.image.non_max_suppression_padded(
        np.stack([BOXES, BOXES]), np.stack([SCORES, SCORES[::-1]]), 4, 0.4, 0.35, True
    ),
    lambda tf: tf.image.combined_non_max_suppression(BOXES[None, :, None], OVERLAPS[None], 2, 6),
    lambda tf: tf.image.draw_bounding_boxes(BATCH[:1], BOXES[None, :3], [[1.0, 0.0, 0.0]]),
    lambda tf: tf.image.draw_bounding_boxes(BATCH[:1], BOXES[None, :3], None),
)

test_augmenting = table(
    after(1, lambda tf: [tf.image.random_flip_left_right(x) for x in (*BATCH, BATCH, BYTES)]),
    after(1, lambda tf: [tf.image.random_flip_up_down(x, 2) for x in (*BATCH, BATCH)]),
    after(1, lambda tf: [tf.image.random_brightness(IMAGE, 0.3), tf.image.random_hue(IMAGE, 0.4)]),
    after(1, lambda tf: tf.image.random_contrast(tf.image.random_saturation(IMAGE, 1, 2), 0, 2)),
    after(1, lambda tf: tf.image.random_jpeg_quality(BYTES[0], 20, 90)),
    after(1, lambda tf: [tf.image.random_crop(BATCH, [2, 3, 3, 3], seed) for seed in (None, 1)]),
    after(
        1,
        lambda tf: [
            tf.image.sample_distorted_bounding_box([40, 60, 3], BOXES[None, 2:3], 3)
            for _ in range(3)
        ],
    ),
    lambda tf: tf.image.stateless_sample_distorted_bounding_box(
        [40, 60, 3], np.zeros((0, 0, 4)), SEED, 0.5, [0.5, 2], [0.1, 0.9], 20, True
    ),
    fails(lambda tf: tf.image.random_crop(IMAGE, [6, 3, 3])),
    fails(lambda tf: tf.image.random_hue(IMAGE, 0.6)),
    fails(lambda tf: tf.image.random_contrast(IMAGE, 2, 1)),
    on(BATCH)(lambda tf, x: tf.image.stateless_random_flip_left_right(x, SEED)),
    on(IMAGE)(lambda tf, x: [tf.image.stateless_random_flip_up_down(x, [1, n]) for n in range(4)]),
    on(IMAGE)(lambda tf, x: tf.image.stateless_random_brightness(x, 0.3, SEED)),
    on(IMAGE)(lambda tf, x: tf.image.stateless_random_hue(x, 0.3, SEED)),
    on(IMAGE)(lambda tf, x: tf.image.stateless_random_contrast(x, 0.5, 2, SEED)),
    on(IMAGE)(lambda tf, x: tf.image.stateless_random_saturation(x, 0.5, 2, SEED)),
    on(IMAGE)(lambda tf, x: tf.image.stateless_random_jpeg_quality(x, 20, 90, SEED)),
    on(IMAGE)(lambda tf, x: tf.image.stateless_random_crop(x, (2, 3, 3), SEED)),
)
