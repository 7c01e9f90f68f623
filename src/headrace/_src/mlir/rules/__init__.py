"""How each core op is lowered. Importing this package fills the table of rules."""

from headrace._src.mlir.rules import (  # noqa: F401
    arrays,
    composites,
    control,
    draws,
    elementwise,
    indexing,
    lists,
    loops,
    moving,
    pooling,
    products,
    ranges,
    reducing,
    variables,
)
