"""The core ops that work on each element by itself, with inputs that broadcast."""

ELEMENTWISE = frozenset(
    (
        *("AddV2", "Sub", "Mul", "RealDiv", "Pow", "Maximum", "Minimum", "Neg", "Abs", "Cast"),
        *("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual", "SelectV2"),
        *("LogicalAnd", "LogicalOr", "LogicalNot", "Round", "Floor", "Ceil", "Sqrt", "Sin", "Cos"),
        *("Exp", "Expm1", "Log", "Log1p", "Tanh", "Sigmoid", "Erf", "Erfc"),
    )
)
