"""Matrix products, factors and solvers."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.arrays.filling": "eye",
        "api.linalg.decompositions": """cholesky det eig eigh eigvals eigvalsh expm logdet logm lu
            matrix_rank pinv qr slogdet sqrtm svd""",
        "api.linalg.matrices": """adjoint band_part cross diag diag_part matrix_transpose matvec
            normalize set_diag tensor_diag tensor_diag_part trace""",
        "api.linalg.operators": """LinearOperatorComposition LinearOperatorDiag
            LinearOperatorFullMatrix LinearOperatorIdentity LinearOperatorKronecker
            LinearOperatorLowerTriangular""",
        "api.linalg.solving": """banded_triangular_solve cholesky_solve inv lstsq lu_matrix_inverse
            lu_reconstruct lu_solve solve triangular_solve""",
        "api.linalg.tridiagonal": "eigh_tridiagonal tridiagonal_matmul tridiagonal_solve",
        "api.maths.activations": "l2_normalize",
        "api.maths.clipping": "global_norm",
        "api.products": "einsum matmul norm tensordot",
    },
)
