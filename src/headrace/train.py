"""Checkpoints, moving averages, and the messages that hold examples."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.checkpoints": """checkpoints_iterator latest_checkpoint list_variables load_checkpoint
            load_variable""",
        "api.v1.averages": "ExponentialMovingAverage",
        "api.v1.checkpoint_state": "get_checkpoint_state",
        "api.v1.coordinating": "Coordinator",
        "formats.messages": """BytesList Example Feature FeatureList FeatureLists Features FloatList
            Int64List SequenceExample""",
        "saved.objects.checkpoint": "Checkpoint CheckpointOptions",
        "saved.objects.manager": "CheckpointManager",
    },
)
