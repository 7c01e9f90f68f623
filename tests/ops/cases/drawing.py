from tests.ops.cases.boxes import scattered
from tests.ops.table import Case, Rejects, rand

CASES = [
    Case("DrawBoundingBoxes", rand(2, 19, 23, 3), scattered(2, 12)),
    Case("DrawBoundingBoxes", rand(3, 9, 8, 4), rand(3, 30, 4, low=-0.5, high=1.5)),
    Case("DrawBoundingBoxesV2", rand(2, 9, 8, 1), scattered(2, 3), rand(2, 4)),
    Case("DrawBoundingBoxesV2", rand(2, 9, 8, 3), scattered(2, 3), rand(0, 4)),
    Case("DrawBoundingBoxes", rand(2, 9, 8, 1), scattered(2, 12)),
    Case("DrawBoundingBoxesV2", rand(2, 9, 8, 1), scattered(2, 12), rand(0, 4)),
    Rejects("DrawBoundingBoxes", rand(1, 2, 2, 2), scattered(1, 1), match="channels"),
]
