"""Files and folders, on any registered filesystem."""

import os
import tempfile
from collections.abc import Iterable
from typing import Any

from headrace._src.capi.callbacks import freed_by_caller
from headrace._src.capi.handles import HANDLES
from headrace._src.capi.native import ffi
from headrace._src.capi.values import Texts, present
from headrace._src.fs import managing
from headrace._src.fs.handles import Writer
from headrace._src.fs.registry import filesystem_of

TF_CreateDir = managing.make_directory
TF_DeleteFile = managing.remove_file
TF_AppendWritableFile = Writer.append
TF_FlushWritableFile = Writer.flush
TF_SyncWritableFile = Writer.sync
TF_CloseWritableFile = Writer.close


def TF_DeleteDir(path: str) -> None:
    filesystem_of(path).delete_dir(path)


def TF_DeleteRecursively(path: str, files_left: Any, folders_left: Any) -> None:
    files_left[0] = folders_left[0] = 0
    files_left[0], folders_left[0], error = filesystem_of(path).delete_recursively(path)
    if error is not None:
        raise error


def TF_FileStat(path: str, statistics: Any) -> None:
    statistics[0] = tuple(managing.status(path))


def TF_NewWritableFile(path: str, handle: Any) -> None:
    present(handle, "handle")[0] = HANDLES["TF_WritableFileHandle"].add(
        managing.open_to_write(path)
    )


class StringStream:
    def __init__(self, items: Iterable[str]) -> None:
        self.items, self.texts = iter(items), Texts()


def TF_StringStreamNext(stream: StringStream, result: Any) -> bool:
    item = next(stream.items, None)
    result[0] = ffi.NULL if item is None else stream.texts[item]
    return item is not None


def TF_GetChildren(path: str) -> StringStream:
    return StringStream(filesystem_of(path).get_children(path))


def TF_GetLocalTempDirectories() -> StringStream:
    return StringStream([os.path.join(tempfile.gettempdir(), "")])


def TF_GetTempFileName(extension: str) -> Any:
    """As in TensorFlow, the file is made too, so that nobody else gets its name."""
    descriptor, path = tempfile.mkstemp(extension and f".{extension}")
    os.close(descriptor)
    return freed_by_caller(path)
