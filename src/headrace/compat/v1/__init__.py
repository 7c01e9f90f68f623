"""TensorFlow 1's API: graphs and sessions."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.graphs": "gradients import_graph_def placeholder placeholder_with_default",
        "formats.messages": "AttrValue ConfigProto GraphDef NodeDef RunOptions",
        "session.defaults": "get_default_session",
        "session.fetching": "SparseTensorValue",
        "session.graph": """Graph disable_eager_execution enable_eager_execution get_default_graph
            reset_default_graph""",
        "session.operation": "Operation",
        "session.session": "InteractiveSession Session",
        "session.wrapping": "wrap_function",
    },
)
