from tests.ops.table import Case, Rejects, extremes, rand, values

SHIFTS = values([-1, 0, 1, 7, 8, 31, 32, 63, 64, 100])

CASES = [
    *(Case(f"Bitwise{name}", extremes(6, 1), rand(5)) for name in ("And", "Or", "Xor")),
    *(Case(name, extremes(6, 1), SHIFTS) for name in ("LeftShift", "RightShift")),
    Case("LeftShift", values(3), values(2)),
    Case("Invert", extremes(6)),
    *(Case("PopulationCount", extremes(*shape)) for shape in [(2, 3), (), (0,)]),
    Rejects("BitwiseAnd", rand(2), rand(3), match="broadcast"),
]
