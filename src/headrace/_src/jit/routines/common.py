"""What several routines do with strings and rows."""

from headrace._src.jit.routines.language import Bytes, Ints, inlined


@inlined
def are_equal(first: Bytes, second: Bytes) -> bool:
    if len(first) != len(second):
        return False
    at = 0
    while at < len(first) and first[at] == second[at]:
        at += 1
    return at == len(first)


@inlined
def write_indices(splits: Ints, indices: Ints, shape: Ints) -> None:
    """The indices and the dense shape of the sparse matrix that has these rows."""
    shape[0], shape[1] = len(splits) - 1, 0
    for row in range(len(splits) - 1):
        start, stop = splits[row], splits[row + 1]
        shape[1] = max(shape[1], stop - start)
        for at in range(start, stop):
            indices[2 * at], indices[2 * at + 1] = row, at - start


@inlined
def check_splits(splits: Ints, count: int) -> None:
    assert splits[0] == 0 and splits[len(splits) - 1] == count
    for row in range(len(splits) - 1):
        assert splits[row] <= splits[row + 1]
