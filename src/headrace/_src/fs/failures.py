"""Turns what a filesystem raises into an OpError that names the path."""

import errno
from typing import Any

from headrace._src.base import errors

_BY_CLASS: dict[Any, Any] = {
    FileNotFoundError: errors.NotFoundError,
    FileExistsError: errors.AlreadyExistsError,
    PermissionError: errors.PermissionDeniedError,
    (IsADirectoryError, NotADirectoryError): errors.FailedPreconditionError,
    (ConnectionError, TimeoutError): errors.UnavailableError,
    NotImplementedError: errors.UnimplementedError,
    MemoryError: errors.ResourceExhaustedError,
}
_BY_NUMBER: dict[Any, Any] = {
    errno.EROFS: errors.PermissionDeniedError,
    **dict.fromkeys((errno.EINVAL, errno.ENAMETOOLONG), errors.InvalidArgumentError),
    **dict.fromkeys((errno.ELOOP, errno.ENOTEMPTY), errors.FailedPreconditionError),
    **dict.fromkeys(
        (errno.ENOSPC, errno.ENOMEM, errno.EMFILE, errno.EFBIG), errors.ResourceExhaustedError
    ),
}


def as_op_error(path: str, error: Exception) -> errors.OpError:
    kind = next((found for each, found in _BY_CLASS.items() if isinstance(error, each)), None)
    kind = kind or _BY_NUMBER.get(getattr(error, "errno", None), errors.UnknownError)
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return kind(None, None, f"{path}: {cause}")


class naming:
    """Inside this context, every failure of this kind becomes an OpError about `path`."""

    __slots__ = ("_kind", "_path")

    def __init__(self, path: str, kind: type[Exception] = Exception) -> None:
        self._path, self._kind = path, kind

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if isinstance(error, self._kind) and not isinstance(error, errors.OpError):
            # The author of a plugin needs the traceback of anything unforeseen.
            raise as_op_error(self._path, error) from None if isinstance(error, OSError) else error
