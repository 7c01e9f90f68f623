"""`tf.config.threading`."""

import operator

from headrace._src.base import settings


def get_intra_op_parallelism_threads() -> int:
    """The cap on the threads that share one op. 0 means none."""
    return settings.threads.within_op


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Cap the threads that share one op, or with 0 do not. Call it before anything is compiled."""
    count = operator.index(num_threads)
    if not settings.cap_threads(count):
        raise RuntimeError(
            f"the threads have started, so their number cannot become {count}; "
            "set it before the first call of a model or function"
        )


def get_inter_op_parallelism_threads() -> int:
    """What was last set. 0 means no cap."""
    return settings.threads.between_ops


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Cap the threads that run ops side by side. A call runs one op at a time, so any cap holds."""
    settings.threads.between_ops = operator.index(num_threads)
