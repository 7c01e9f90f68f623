"""A file that a SavedModel takes along."""

import os
from typing import Any

from headrace._src.base import dtypes
from headrace._src.core.context import box
from headrace._src.core.conversion import convert
from headrace._src.core.tensor import Tensor
from headrace._src.core.trackable import Trackable
from headrace._src.state.lifting import evaluated


class AssetPath(bytes):
    """A trace copies a string in as a constant. By this class, saving knows it for an asset's."""


class Asset(Trackable):
    """A file that `saved_model.save` copies into the model. As a tensor, it is the path."""

    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | bytes | os.PathLike):
            path = evaluated(convert(path, dtypes.string))._array.item()
        self._path = Tensor(box(AssetPath(os.fsencode(path))), dtypes.string)

    @property
    def asset_path(self) -> Tensor:
        """Where the file is: after loading, inside the model's folder."""
        return self._path

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Tensor:
        return self._path
