"""`train.Checkpoint` with TF1's parameters."""

from typing import Any

from headrace._src.base.errors import unimplemented
from headrace._src.saved.objects import checkpoint


def _refuse(session: Any) -> None:
    if session is not None:
        raise unimplemented("a Checkpoint works where ops run eagerly; a session needs a Saver")


class Checkpoint(checkpoint.Checkpoint):
    """Saves and restores the objects that it is given, where ops run eagerly."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def write(self, file_prefix: Any, session: Any = None, options: Any = None) -> Any:  # type: ignore[override]
        """Write a checkpoint with exactly this prefix, and give that back."""
        _refuse(session)
        return super().write(file_prefix, options=options)

    def save(self, file_prefix: Any, session: Any = None, options: Any = None) -> str:  # type: ignore[override]
        """Write `PREFIX-N` with the next number, and name it in the folder's state file."""
        _refuse(session)
        return super().save(file_prefix, options=options)

    def restore(self, save_path: Any) -> Any:  # type: ignore[override]
        """Restore what `save` wrote."""
        return super().restore(save_path)
