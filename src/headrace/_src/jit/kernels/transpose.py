"""Copies 32-bit elements to a layout with another axis innermost, a square at a time."""

from typing import NamedTuple

from headrace._src.jit.assembly import Code, Register


class TransposeKernel(NamedTuple):
    """Neighbouring rows are adjacent in the source, and neighbouring columns in the result.

    A task is a range of strips, each of `lanes` rows. A last square moves back to fit.
    """

    element: str = "float"

    def emit(self, code: Code) -> None:
        lanes, element = code.lanes, self.element
        first = code.mul(code.task, code.argument("task strips"))
        last = code.least(code.add(first, code.argument("task strips")), code.argument("strips"))
        across, down = code.argument("source stride"), code.argument("result stride")
        with code.loop(first, last) as strip:
            source, result = (
                code.offset(
                    code.argument(name, "ptr"), code.lookup(f"{name} strips", strip.index), element
                )
                for name in ("source", "result")
            )
            with code.loop(0, code.argument("columns"), lanes) as square:
                column = code.least(square.index, code.sub(code.argument("columns"), lanes))
                address, vectors = code.offset(source, code.mul(column, across), element), []
                for _ in range(lanes):
                    vectors.append(code.load(address, element, lanes))
                    address = code.offset(address, across, element)
                address = code.offset(result, column, element)
                for vector in _transposed(code, vectors):
                    code.store(vector, address)
                    address = code.offset(address, down, element)


def _transposed(code: Code, vectors: list[Register]) -> list[Register]:
    """Each pass swaps the off-diagonal blocks of one size."""
    lanes, vectors = len(vectors), list(vectors)
    for size in (1 << power for power in range(lanes.bit_length() - 1)):
        low = [lane - size + lanes if lane & size else lane for lane in range(lanes)]
        high = [lane + lanes if lane & size else lane + size for lane in range(lanes)]
        for row in (row for row in range(lanes) if not row & size):
            pair = vectors[row], vectors[row + size]
            vectors[row], vectors[row + size] = (
                code.shuffled(*pair, low),
                code.shuffled(*pair, high),
            )
    return vectors
