"""The versions of TensorFlow, and of its graphs, that Headrace matches."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.versions": """COMPILER_VERSION GIT_VERSION GRAPH_DEF_VERSION_MIN_CONSUMER
            GRAPH_DEF_VERSION_MIN_PRODUCER VERSION""",
        "graph.importer": "GRAPH_DEF_VERSION=GRAPH_VERSION",
    },
)
