from headrace._src.base import dtypes
from tests.ops.table import Case, Gradient, Rejects, rand

STATE, STATES = rand(2, 4, low=-1, high=1), rand(5, 2, 4, low=-1, high=1)
PARAMETERS = (rand(7, 16, low=-1, high=1), rand(4), rand(4), rand(4), rand(16))
CELL = (rand(2, 3), rand(2, 4), STATE, *PARAMETERS)
SEQUENCE = (rand(5, 2, 3), STATE, STATE, *PARAMETERS)
GRU = (rand(2, 3), STATE, rand(7, 8), rand(7, 4), rand(8), rand(4))


def three_steps(i, cs, f, o, ci, co, h):
    """TensorFlow leaves the later steps of all but cs and h unset."""
    return cs, h, *(each[:3] for each in (i, f, o, ci, co))


def states(tf, i, cs, f, o, ci, co, h):
    return cs, h


UNCLIPPED = "the gradient passes over the clipping"
MISORDERED = "it takes the second version's gates in the first's order"

CASES = [
    Case("LSTMBlockCell", *CELL),
    Case("LSTMBlockCell", *CELL, use_peephole=True, cell_clip=0.5, forget_bias=0.0),
    Case("LSTMBlockCell", *CELL, cell_clip=-1.0, forget_bias=2.5),
    Case("LSTMBlockCell", rand(2, 3, low=-900, high=900), *CELL[1:]),
    Rejects("LSTMBlockCell", rand(2, 4), *CELL[1:], match="weights"),
    Rejects("LSTMBlockCell", rand(3, 3), *CELL[1:], match="batch"),
    Case("BlockLSTM", 5, *SEQUENCE, gradient=Gradient(objective=states)),
    Case(
        "BlockLSTM",
        3,
        *SEQUENCE,
        use_peephole=True,
        cell_clip=0.7,
        canonical=three_steps,
        gradient=Gradient(UNCLIPPED, objective=states),
    ),
    *(
        Case(
            "BlockLSTMV2",
            5,
            *SEQUENCE,
            use_peephole=each,
            gradient=Gradient(unlike_tensorflow=MISORDERED, objective=states),
        )
        for each in (False, True)
    ),
    Case(
        "BlockLSTMV2",
        5,
        *SEQUENCE,
        use_peephole=True,
        cell_clip=0.7,
        gradient=Gradient(UNCLIPPED, unlike_tensorflow=MISORDERED),
    ),
    Case("BlockLSTMV2", 0, rand(0, 2, 3), *SEQUENCE[1:]),
    Rejects("BlockLSTM", 6, *SEQUENCE, match="0 to 5", error="InvalidArgumentError"),
    *(Case("LSTMBlockCellGrad", *CELL, *[STATE] * 8, use_peephole=each) for each in (False, True)),
    Case("BlockLSTMGrad", 5, *SEQUENCE, *[STATES] * 9, use_peephole=False, only=[dtypes.float32]),
    Case("BlockLSTMGrad", 3, *SEQUENCE, *[STATES] * 9, use_peephole=True, only=[dtypes.float32]),
    Case("BlockLSTMGradV2", 5, *SEQUENCE, *[STATES] * 9, use_peephole=True, only=[dtypes.float32]),
    Case("GRUBlockCell", *GRU),
    Rejects("GRUBlockCell", *GRU[:5], rand(5), match="bias"),
    Case("GRUBlockCellGrad", *GRU, *[STATE] * 4),
]
