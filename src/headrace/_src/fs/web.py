"""The plugin for http:// and https://, which only reads.

fsspec's needs two more packages, takes a failed connection for a missing file, and gives the start
of a file for any part of it when the server ignores ranges.
"""

import contextlib
import email.utils
import http.client
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from typing import IO, Any

from headrace._src.base import errors
from headrace._src.fs.plugins import Status

_SECONDS = 60  # Of silence from the server.
_PAST_THE_END = 416
_NO_HEAD = (400, 403, 405, 501)  # A signed address is valid only for GET.
_ERRORS = {
    401: errors.UnauthenticatedError,
    403: errors.PermissionDeniedError,
    404: errors.NotFoundError,
    410: errors.NotFoundError,
    _PAST_THE_END: errors.OutOfRangeError,
    **dict.fromkeys((408, 429, 500, 502, 503, 504), errors.UnavailableError),
}


@contextlib.contextmanager
def _connected(url: str) -> Iterator[None]:
    try:
        yield
    except urllib.error.HTTPError as error:
        error.close()
        kind = _ERRORS.get(error.code, errors.UnknownError)
        raise kind(None, None, f"{url}: the server answered {error.code} {error.reason}") from None
    except (ValueError, http.client.InvalidURL) as error:
        raise errors.invalid(f"{url} is not a valid address: {error}") from None
    except (OSError, http.client.HTTPException) as error:
        message = f"{url}: the connection failed: {getattr(error, 'reason', error)}"
        raise errors.UnavailableError(None, None, message) from None


def _request(url: str, method: str, **headers: str) -> Any:
    quoted = urllib.parse.quote(url, safe="%/:=&?~#+!$,;'@()*[]")
    request = urllib.request.Request(quoted, None, {"User-Agent": "headrace", **headers})
    request.method = method
    return urllib.request.urlopen(request, timeout=_SECONDS)


def opened(url: str, **headers: str) -> Any:
    """The answer to a GET. Its `length` is that of what is still to come, if that is known."""
    with _connected(url):
        return _request(url, "GET", **headers)


def body(url: str, response: Any) -> Iterator[bytes]:
    """All of the answer, or an error."""
    with _connected(url):
        while chunk := response.read(1 << 20):
            yield chunk
        if response.length:
            raise ConnectionError(f"it was cut with {response.length:,} bytes still to come")


class _Reader:
    def __init__(self, url: str) -> None:
        self._url = url
        self._whole: IO[bytes] | None = None  # From a server that ignores ranges.

    def read(self, offset: int, count: int) -> bytes:
        if self._whole is None:
            try:
                response = opened(self._url, Range=f"bytes={offset}-{offset + count - 1}")
            except errors.OutOfRangeError:
                return b""
            with response, contextlib.ExitStack() as stack:
                if response.status == http.HTTPStatus.PARTIAL_CONTENT:
                    return b"".join(body(self._url, response))
                whole = stack.enter_context(tempfile.TemporaryFile())
                whole.writelines(body(self._url, response))
                self._whole = whole
                stack.pop_all()
        self._whole.seek(offset)
        return self._whole.read(count)

    def close(self) -> None:
        if self._whole is not None:
            self._whole.close()


class Web:
    """An address that ends in a slash, or leads to one that does, is a folder. None is listed."""

    Reader = _Reader

    def translate_name(self, url: str) -> str:
        return url

    def open_to_read(self, url: str) -> _Reader:
        self._head(url)
        return _Reader(url)

    def read_file(self, url: str) -> bytes:
        with opened(url) as response:
            return b"".join(body(url, response))

    def _head(self, url: str) -> Any:
        with _connected(url):
            try:
                response = _request(url, "HEAD")
            except urllib.error.HTTPError as error:
                if error.code not in _NO_HEAD:
                    raise
                error.close()
                response = _request(url, "GET")
            response.close()
        return response

    def path_exists(self, url: str) -> None:
        self._head(url)

    def is_directory(self, url: str) -> bool:
        return _is_folder(self._head(url))

    def stat(self, url: str) -> Status:
        response = self._head(url)
        if _is_folder(response):
            return Status(0, 0, True)
        if (length := response.headers.get("Content-Length", "")).isdecimal():
            size = int(length)
        else:
            with opened(url) as whole:
                size = sum(map(len, body(url, whole)))
        date = email.utils.parsedate_tz(response.headers.get("Last-Modified"))
        return Status(size, email.utils.mktime_tz(date) * 10**9 if date else 0, False)


def _is_folder(response: Any) -> bool:
    path = urllib.parse.urlsplit(response.url).path
    return path[-1:] in ("", "/") and response.headers.get_content_type() == "text/html"
