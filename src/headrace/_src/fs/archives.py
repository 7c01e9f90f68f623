"""Fetches and unpacks zip and tar archives. Only plain files and folders are ever created."""

import atexit
import contextlib
import hashlib
import lzma
import os
import posixpath
import shutil
import stat as modes
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import IO, Any

from headrace._src.base import errors, limits, settings
from headrace._src.base.progress import progress
from headrace._src.fs import durable, files, managing, mistakes, paths
from headrace._src.fs.failures import naming

_CHUNK_BYTES = 1 << 20
_LARGEST_TAR_HEADER = 1 << 20
_LONGEST_CHAIN = 8  # Of links to links.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError)


def cached(source: str, root: str | None = None) -> str:
    """A local folder that holds the archive's contents, named by a hash of its bytes."""
    root = os.path.abspath(root or settings.cache_folder() / "archives")
    with contextlib.suppress(OSError):
        os.makedirs(root, exist_ok=True)
    if not os.access(root, os.W_OK):
        atexit.register(shutil.rmtree, root := tempfile.mkdtemp(prefix="headrace-"), True)
    with durable.staging(root) as stage:
        path = _fetched(source, stage)
        with naming(source, OSError), open(path, "rb") as file:
            folder = os.path.join(root, hashlib.file_digest(file, "sha256").hexdigest()[:32])
        if not _is_filled(folder):
            _install(source, path, stage, folder)
    return folder


def unpack_once(source: str, folder: str) -> None:
    """Unless the local folder has files, fill it in one step. Those who ask at once take turns."""
    if not _is_filled(folder):
        with durable.staging(os.path.dirname(folder)) as stage:
            if not _is_filled(folder):
                _install(source, _fetched(source, stage), stage, folder)


def _is_filled(folder: str) -> bool:
    return files.is_directory(folder) and bool(files.list_directory(folder))


def _install(source: str, path: str, stage: str, folder: str) -> None:
    _Unpacker(source, unpacked := os.path.join(stage, "unpacked")).unpack(path)
    try:
        durable.put(unpacked, folder)
    except errors.FailedPreconditionError:
        if not _is_filled(folder):  # Where there are no locks, another may have come first.
            raise


def _fetched(source: str, stage: str) -> str:
    """The archive as a local file."""
    if paths.is_local(source):
        return paths.local_path(source)
    with contextlib.ExitStack() as stack:
        if paths.is_web(source):
            from headrace._src.fs import web

            response = stack.enter_context(web.opened(source))
            total, chunks = response.length, web.body(source, response)
        else:
            total, chunks = files.size(source), managing.chunks_of(source)
        _check_size(source, total or 0)
        advance = stack.enter_context(progress(source, total, "B"))

        def counted() -> Iterator[bytes]:
            done = 0
            for chunk in chunks:
                _check_size(source, done := done + len(chunk))
                advance(len(chunk))
                yield chunk

        files.write_chunks(path := os.path.join(stage, "archive"), counted())
    return path


def _check_size(source: str, size: int) -> None:
    if size > limits.ARCHIVE_BYTES:
        raise errors.exhausted(
            f"{source} holds more than {limits.ARCHIVE_BYTES:,} bytes, the limit for an archive"
        )


def _cause(error: Exception) -> str:
    if str(error).startswith("file could not be opened"):  # As a tar, with any compression.
        return "it is neither a zip nor a tar; if it is one compressed file, unpack it"
    return str(error).partition("\n")[0] or "it ends early"


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: Any) -> Any:
        """tarfile's hook for subclasses. It would read an extended header whole, at any length."""
        if self.size < 0 or (self.type in b"xXgLK" and self.size > _LARGEST_TAR_HEADER):
            raise tarfile.ReadError(f"a header claims {self.size:,} bytes")
        return super()._proc_member(archive)  # type: ignore[misc]


class _Unpacker:
    def __init__(self, source: str, folder: str) -> None:
        self._source, self._folder = source, folder
        self._bytes = self._members = self._packed_bytes = 0
        self._links: dict[str, str] = {}

    def unpack(self, path: str) -> None:
        files.make_directories(self._folder)
        with naming(self._source, OSError), open(path, "rb") as file:
            start, self._packed_bytes = file.read(64), os.path.getsize(path)
            file.seek(0)
            try:
                (self._unzip if start.startswith(b"PK") else self._untar)(file)
            except (*_DAMAGE, OSError) as error:
                if isinstance(error, OSError) and error.errno:  # Decompressors set no number.
                    raise
                cause = mistakes.stand_in(start) or _cause(error)
                raise errors.data_loss(
                    f"{self._source} is damaged, cut short or no archive: {cause}"
                ) from None
            self._copy_links()

    def _count(self, size: int) -> None:
        self._bytes, self._members = self._bytes + size, self._members + 1
        _check_size(self._source, self._bytes)
        most = max(limits.SMALL_ARCHIVE_BYTES, limits.ARCHIVE_GROWTH * self._packed_bytes)
        if self._bytes > most:
            raise errors.exhausted(
                f"{self._source} unpacks to over {limits.ARCHIVE_GROWTH} times its size, "
                "the limit for an archive; if you trust it, unpack it yourself"
            )
        if self._members > limits.ARCHIVE_MEMBERS:
            raise errors.exhausted(
                f"{self._source} has more than {limits.ARCHIVE_MEMBERS:,} members, "
                "the limit for an archive"
            )

    def _place(self, name: str) -> str:
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        has_drive = os.name == "nt" and ":" in name
        if parts and (".." in parts or PureWindowsPath(name).root or has_drive):
            raise errors.invalid(f"{self._source} has a member outside its folder: {name!r}")
        if len(parts) > limits.ARCHIVE_DEPTH:
            raise errors.exhausted(
                f"{self._source} has folders over {limits.ARCHIVE_DEPTH} deep, "
                "the limit for an archive"
            )
        return os.path.join(self._folder, *parts)

    def _write(self, name: str, content: IO[bytes] | None) -> None:
        """With no content, the member is a folder."""
        path = self._place(name)
        try:
            os.makedirs(path if content is None else os.path.dirname(path), exist_ok=True)
            if content is not None:
                with content, open(path, "wb") as file:
                    shutil.copyfileobj(content, file, _CHUNK_BYTES)
        except (FileExistsError, IsADirectoryError, NotADirectoryError):
            raise errors.data_loss(f"{self._source} has {name!r} as a file and a folder") from None

    def _unzip(self, file: IO[bytes]) -> None:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():  # zipfile gives no more than a member claims.
                self._count(member.file_size)
                if member.flag_bits & 1:
                    raise errors.unimplemented(f"{self._source} needs a password; unpack it first")
            for member in archive.infolist():
                name = member.filename
                try:
                    content = None if name.endswith(("/", "\\")) else archive.open(member)
                except NotImplementedError as error:
                    raise errors.unimplemented(f"{self._source}: {error}") from None
                if content is not None and modes.S_ISLNK(member.external_attr >> 16):
                    with content:
                        self._add_link(name, os.fsdecode(content.read(4096)), is_symbolic=True)
                else:
                    self._write(name, content)

    def _untar(self, file: IO[bytes]) -> None:
        with tarfile.open(fileobj=file, tarinfo=_Header) as archive:
            for member in archive:
                self._count(member.size)
                if member.issym():
                    self._add_link(member.name, member.linkname, is_symbolic=True)
                elif member.islnk():
                    self._add_link(member.name, member.linkname)
                elif member.isdir() or member.isfile():
                    self._write(member.name, archive.extractfile(member))
                else:
                    raise errors.invalid(f"{self._source} has a special file: {member.name!r}")
            # tarfile stops at the first of two empty blocks, but also at a cut or damaged header.
            if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it has no proper end")
            # The checksum of compressed data comes after all of it.
            while rest := archive.fileobj.read(_CHUNK_BYTES):
                self._count(len(rest))

    def _add_link(self, name: str, target: str, is_symbolic: bool = False) -> None:
        self._place(name)
        start = posixpath.dirname(name) if is_symbolic else ""
        self._links[posixpath.normpath(name)] = posixpath.normpath(posixpath.join(start, target))

    def _copy_links(self) -> None:
        """A link becomes a copy of the member that it names."""
        for name, target in self._links.items():
            for _ in range(_LONGEST_CHAIN):
                target = self._links.get(target, target)
            is_inside = target.partition("/")[0] not in ("", "..")
            if not (is_inside and os.path.isfile(path := self._place(target))):
                raise errors.invalid(
                    f"{self._source} has a link, {name!r}, that leads to none of its own files"
                )
            self._count(os.path.getsize(path))
            if path != self._place(name):
                self._write(name, open(path, "rb"))  # noqa: SIM115
