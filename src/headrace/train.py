"""Looking inside checkpoints, and the messages that hold examples."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.checkpoints": "latest_checkpoint list_variables load_checkpoint load_variable",
        "api.v1.checkpoint_state": "get_checkpoint_state",
        "saved.objects.checkpoint": "Checkpoint CheckpointOptions",
        "saved.objects.manager": "CheckpointManager",
        "formats.messages": """BytesList Example Feature FeatureList FeatureLists Features FloatList
            Int64List SequenceExample""",
    },
)
