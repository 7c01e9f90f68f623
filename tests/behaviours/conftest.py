import contextlib

import pytest

import headrace as tf


@pytest.fixture
def register():
    """Registers an op, by default from one float to another, for the length of the test."""
    with contextlib.ExitStack() as stack:

        def add(name, kernel, **options):
            usual = {"inputs": ["x: float"], "outputs": ["y: float"], "shape": lambda x: x}
            stack.enter_context(tf.extend.register_op(name, kernel=kernel, **usual | options))
            return getattr(tf.raw_ops, name)

        yield add
