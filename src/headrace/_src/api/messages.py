"""The protobuf messages that are public, for the public modules to export."""

from typing import Any

from headrace._src.formats import messages

_PUBLIC = """AttrValue ConfigProto GPUOptions GraphDef GraphOptions MetaGraphDef NameAttrList
    NodeDef OptimizerOptions RunMetadata RunOptions SaverDef TensorInfo"""


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC.split():
        raise AttributeError(f"there is no public message called {name!r}")
    return getattr(messages, name)
