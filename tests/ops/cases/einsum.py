import numpy as np

from headrace._src.base import dtypes
from headrace._src.opkit.types import FLOATS, INDICES
from tests.ops.table import Case, Rejects, extremes, rand, values


def row(equation, *shapes, kind=Case, only=(dtypes.float32, dtypes.int32), **options):
    return kind(
        "Einsum", [rand(*shape) for shape in shapes], equation=equation, only=only, **options
    )


CASES = [
    row("ij,jk->ik", (2, 3), (3, 4), only=None),
    row("abc,cde->abde", (2, 5, 8), (8, 3, 20)),
    row("aecd,abcd->acbe", (2, 7, 3, 4), (2, 5, 3, 4)),
    row("acbe,aecd->abcd", (2, 3, 5, 7), (2, 7, 3, 4)),
    row("abcd,cde->abe", (2, 5, 3, 4), (3, 4, 6)),
    row("i,i->", (5,), (5,)),
    row("i,j->ji", (2,), (3,)),
    row("ij,ji->ij", (2, 3), (3, 2)),
    row(",i->i", (), (3,)),
    row(",->", (), ()),
    row("ijk,lj->i", (2, 3, 4), (5, 3)),
    row("ij,k->", (2, 3), (4,)),
    row("...ij,...jk->...ik", (2, 1, 2, 3), (4, 3, 5)),
    row("a...b,b...->...a", (2, 1, 3, 4), (4, 5, 1)),
    row("...i,ij->...j", (3,), (3, 4)),
    row("...i,i->", (3,), (3,)),
    row("ij->...ji", (2, 3)),
    row("...,...->...", (2, 1), (1, 1, 3)),
    row("ijk->kij", (2, 3, 4), only=None),
    row("ijk->j", (2, 3, 4)),
    row("->", ()),
    row("ii->", (3, 3)),
    row("...iji->...ji", (2, 3, 4, 3)),
    row("i->ii", (3,)),
    row("iij,jk->kik", (2, 2, 3), (3, 4)),
    row("ij,jk->ik", (2, 0), (0, 4)),
    row("ij,jk->ik", (2, 1), (1, 4)),
    row("...j,...j->...", (0, 3), (1, 3)),
    row("ij->i", (2, 0)),
    Case("Einsum", [extremes(3, 4), extremes(4)], equation="ij,j->", only=INDICES),
    Case(
        "Einsum",
        [values([[np.inf, 1], [np.nan, 2]]), values([0, 1])],
        equation="ij,j->i",
        only=FLOATS,
    ),
    row("ij,jk->ik", (2, 1), (3, 4), kind=Rejects, match="sizes for 'j'"),
    row("ii->i", (2, 3), kind=Rejects, match="sizes for 'i'"),
    row("ij->i", (2,), kind=Rejects, match="rank 2"),
    row("...i->i", (2, 3), kind=Rejects, match="ellipsis"),
    row("...,...->...", (2,), (3,), kind=Rejects, match="broadcast"),
    row("ij,jk", (2, 3), (3, 4), kind=Rejects, match="a result"),
    row("i,j->ij", (2,), kind=Rejects, match="needs 2 inputs"),
    row("i->j", (2,), kind=Rejects, match="in an input", error="InvalidArgumentError"),
]
