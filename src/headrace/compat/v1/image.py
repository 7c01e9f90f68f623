"""Images, with TF1's resizing."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.image": """ResizeMethod extract_image_patches resize resize_area resize_bicubic
            resize_bilinear resize_image_with_pad resize_images=resize resize_nearest_neighbor
            sample_distorted_bounding_box""",
    },
)
