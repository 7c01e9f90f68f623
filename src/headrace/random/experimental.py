"""More stateless random functions, and the older names of the rest."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.random.algorithms": "Algorithm",
        "api.random.generator": """Generator create_rng_state get_global_generator
            set_global_generator""",
        "api.random.stateless": "stateless_fold_in=fold_in stateless_shuffle stateless_split=split",
    },
)
