"""TensorFlow's protobuf messages, as attributes of this module: `messages.GraphDef`.

They live in a private pool, so they work beside TensorFlow's own classes; exchange them with those
through bytes. Each part of the schema is built when one of its messages is first used.
"""

from typing import Any

from headrace._src.base import forks

# A message is looked for in this order, so that a frozen graph builds only the first two files.
_FILES: tuple[str, ...]
_FILES = ("tensor", "graph", "checkpoint", "objects", "model", "example", "serving", "session")
_FILES += ("summary", "registry")

_lock = forks.lock()
_pool: Any = None
_built: dict[str, Any] = {}


def _build(file_name: str) -> Any:
    from google.protobuf.descriptor_pool import DescriptorPool

    from headrace._src.formats.descriptors import describe

    global _pool
    if _pool is None:
        _pool = DescriptorPool()
    if file_name not in _built:
        description = describe(file_name)
        for dependency in description.dependency:
            _build(dependency)
        _pool.AddSerializedFile(description.SerializeToString())
        _built[file_name] = _pool.FindFileByName(file_name)
    return _built[file_name]


def whole_pool() -> Any:
    """The pool with every message in it: text format needs that to expand an Any."""
    with _lock:
        for name in _FILES:
            _build(f"{name}.proto")
    return _pool


def __getattr__(name: str) -> Any:
    if name[:1].isupper():
        from google.protobuf.message_factory import GetMessageClass

        with _lock:
            for file in _FILES:
                if found := _build(f"{file}.proto").message_types_by_name.get(name):
                    return globals().setdefault(name, GetMessageClass(found))
    raise AttributeError(f"there is no message called {name!r}")
