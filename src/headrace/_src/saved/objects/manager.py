"""Keeps the newest checkpoints in a folder, and deletes the rest."""

import os
import time
from collections.abc import Callable
from typing import Any

from headrace._src.formats import bundle_writer, state_file
from headrace._src.fs import paths
from headrace._src.saved.objects.checkpoint import Checkpoint, CheckpointOptions


class CheckpointManager:
    """Numbered saves of one checkpoint. It takes over those that the folder's state file lists."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
        last_checkpoint_step: int | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"max_to_keep must be positive or None, got {max_to_keep}")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("a checkpoint_interval needs a step_counter")
        self._checkpoint, self._directory, self._name = checkpoint, directory, checkpoint_name
        self._folder = os.fsdecode(directory)
        self._max_to_keep, self._hours = max_to_keep, keep_checkpoint_every_n_hours
        self._step_counter, self._interval = step_counter, checkpoint_interval
        self._init_fn, self._last_step = init_fn, last_checkpoint_step
        self._latest: str | None = None
        self._times: dict[str, float] = {}  # Of the checkpoints that may yet be deleted.
        self._last_preserved = time.time() - 1
        if (state := state_file.read(self._folder)) and state.model_checkpoint_path:
            self._take_over(state)

    def _take_over(self, state: Any) -> None:
        now = time.time()
        self._latest = paths.join(self._folder, state.model_checkpoint_path)
        self._last_preserved = min(state.last_preserved_timestamp, now)
        listed = state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps
        for name, written in zip(*listed, strict=False):
            if min(written, now) > self._last_preserved:
                self._times[paths.join(self._folder, name)] = min(written, now)

    @property
    def checkpoint(self) -> Checkpoint:
        """What it saves."""
        return self._checkpoint

    @property
    def directory(self) -> Any:
        """Where it saves."""
        return self._directory

    @property
    def checkpoint_interval(self) -> int | None:
        """The fewest steps between saves, if that was given."""
        return self._interval

    @property
    def latest_checkpoint(self) -> str | None:
        """The prefix of the newest save, or None."""
        return self._latest

    @property
    def checkpoints(self) -> list[str]:
        """The prefixes from oldest to newest, without those kept for good."""
        return list(self._times)

    def save(
        self,
        checkpoint_number: Any = None,
        check_interval: bool = True,
        options: CheckpointOptions | None = None,
    ) -> str | None:
        """Write a checkpoint and give its prefix; None if too few steps have passed."""
        step = None if self._interval is None else int(self._step_counter)
        if step is not None and self._last_step is not None:
            is_early = check_interval and step < self._last_step + (self._interval or 0)
            if is_early or step == self._last_step:
                return None
        count = self._checkpoint.save_counter.assign_add(1)
        number = int(count if checkpoint_number is None else checkpoint_number)
        prefix: str = self._checkpoint.write(paths.join(self._folder, f"{self._name}-{number}"))
        self._latest, self._last_step = prefix, step
        self._times.pop(prefix, None)
        self._times[prefix] = time.time()
        self._record()  # Nothing is deleted until the state file names the new one.
        if self._max_to_keep is not None and len(self._times) > self._max_to_keep:
            for old in self.checkpoints[: -self._max_to_keep]:
                self._retire(old, prefix)
            self._record()
        return prefix

    def _retire(self, prefix: str, newest: str) -> None:
        written = self._times.pop(prefix)
        # A copied folder's state file may name the original's files, or spell a prefix another way.
        real = paths.real(prefix)
        is_beside = paths.parent(real) == paths.parent(paths.real(newest))
        is_ours = is_beside and real not in map(paths.real, self._times)
        if self._hours and written - self._hours * 3600 >= self._last_preserved:
            self._last_preserved = written
        elif is_ours:
            bundle_writer.remove_bundle(prefix)

    def _record(self) -> None:
        names = [paths.relative(prefix, self._folder) for prefix in self._times]
        times = list(self._times.values())
        state_file.write(self._folder, names, times, self._last_preserved)

    def restore_or_initialize(self) -> str | None:
        """Restore the newest checkpoint and give its prefix, or call `init_fn` if there is none."""
        if self._latest is not None:
            self._checkpoint.restore(self._latest)
            if self._interval is not None:
                self._last_step = int(self._step_counter)
        elif self._init_fn is not None:
            self._init_fn()
        return self._latest

    def sync(self) -> None:
        """Wait for saves to finish, which they have: none runs in the background."""
