"""A filesystem with the fewest operations, so that every fallback is used."""

import posixpath

import headrace as hr


class Notes:
    class Reader:
        def __init__(self, data):
            self.data = data

        def read(self, offset, count):
            return bytes(self.data[offset : offset + min(count, 3)])

        def close(self):
            pass

    class Writer(Reader):
        def append(self, data):
            self.data += data

        def tell(self):
            return len(self.data)

    def __init__(self):
        self.entries = {"/": None}  # None stands for a folder.

    def _entry(self, name):
        if name not in self.entries:
            self.get_children(posixpath.dirname(name))
            raise FileNotFoundError(name)
        return self.entries[name]

    def _file(self, name):
        if (data := self._entry(name)) is None:
            raise IsADirectoryError(name)
        return data

    def stat(self, name):
        data = self._entry(name)
        return len(data or b""), 0, data is None

    def get_children(self, name):
        if self._entry(name) is not None:
            raise NotADirectoryError(name)
        parts = map(posixpath.split, self.entries)
        return [child for parent, child in parts if parent == name and child]

    def open_to_read(self, name):
        return self.Reader(self._file(name))

    def open_to_append(self, name):
        self.get_children(posixpath.dirname(name))
        self.entries.setdefault(name, bytearray())
        return self.Writer(self._file(name))

    def open_to_write(self, name):
        writer = self.open_to_append(name)
        writer.data.clear()
        return writer

    def create_dir(self, name):
        self.get_children(posixpath.dirname(name))
        if name in self.entries:
            raise FileExistsError(name)
        self.entries[name] = None

    def delete_file(self, name):
        self._file(name)
        del self.entries[name]

    def delete_dir(self, name):
        if self.get_children(name):
            raise hr.errors.FailedPreconditionError(None, None, f"{name} is not empty")
        del self.entries[name]
