"""Looking inside checkpoints."""

import os
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from headrace._src.base.dtypes import DType
from headrace._src.base.errors import DataLossError, InvalidArgumentError
from headrace._src.formats import checkpoint, messages
from headrace._src.fs import files

_Path: TypeAlias = str | bytes | os.PathLike[str]
_POLL = 1.0  # Seconds between looks at a folder.


class CheckpointReader:
    """The tensors of one checkpoint, by name. `load_checkpoint` makes one."""

    def __init__(self, prefix: _Path) -> None:
        self._checkpoint = checkpoint.open_checkpoint(os.fsdecode(prefix))

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        """A tensor's value: an array, or for rank 0 a NumPy scalar or `bytes`."""
        try:
            array = self._checkpoint.read(_text(tensor_str))
        except InvalidArgumentError as error:
            raise ValueError(error.message) from None
        if array.dtype.names:  # Quantized values come back as plain integers.
            array = array.view(array.dtype[0])
        return array if array.ndim else array[()]

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        """Whether the checkpoint has a tensor with this name."""
        return _text(tensor_str) in self._checkpoint.entries

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        """Each tensor's shape."""
        return {name: list(entry.shape) for name, entry in self._checkpoint.entries.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        """Each tensor's dtype."""
        return {name: entry.dtype for name, entry in self._checkpoint.entries.items()}

    def debug_string(self) -> bytes:
        """A line for each tensor, with its name, dtype and shape."""
        enum = messages.TensorProto.DESCRIPTOR.fields_by_name["dtype"].enum_type.values_by_number
        return "".join(
            f"{name} ({enum[dtype.as_datatype_enum].name}) [{','.join(map(str, shape))}]\n"
            for name, (dtype, shape) in self._checkpoint.entries.items()
        ).encode(errors="surrogateescape")


def _text(name: str | bytes) -> str:
    return name if isinstance(name, str) else name.decode(errors="surrogateescape")


def latest_checkpoint(checkpoint_dir: _Path, latest_filename: str | None = None) -> str | None:
    """The prefix of the newest checkpoint in a folder, by its state file; None if there is none."""
    try:
        return checkpoint.latest_checkpoint(os.fsdecode(checkpoint_dir), latest_filename)
    except InvalidArgumentError as error:
        raise ValueError(error.message) from None
    except DataLossError as error:
        warnings.warn(error.message, stacklevel=2)
        return None


def checkpoints_iterator(
    checkpoint_dir: _Path,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """The newest checkpoint in a folder, each time that there is a new one.

    It ends after waiting `timeout` seconds for one, unless `timeout_fn()` then gives False.
    """
    last, since = None, time.monotonic()
    while True:
        if (newest := latest_checkpoint(checkpoint_dir)) not in (None, last):
            last, given_at = newest, time.monotonic()
            yield str(newest)
            time.sleep(max(0, given_at + min_interval_secs - time.monotonic()))
            since = time.monotonic()
        elif timeout is None or time.monotonic() + _POLL - since <= timeout:
            time.sleep(_POLL)
        elif timeout_fn is None or timeout_fn():
            return
        else:
            since = time.monotonic()


def load_checkpoint(ckpt_dir_or_file: _Path) -> CheckpointReader:
    """A reader for the checkpoint with this prefix, or for the newest one in this folder."""
    path = os.fsdecode(ckpt_dir_or_file)
    prefix = latest_checkpoint(path) if files.is_directory(path) else path
    if prefix is None:
        raise ValueError(
            f"the folder {path} has no file called 'checkpoint' that names an existing checkpoint; "
            "pass a checkpoint's prefix instead"
        )
    return CheckpointReader(prefix)


def load_variable(ckpt_dir_or_file: _Path, name: str) -> Any:
    """One tensor's value. The name may end in `:0`."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: _Path) -> list[tuple[str, list[int]]]:
    """The name and shape of each tensor, sorted by name."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())
