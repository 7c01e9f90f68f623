"""Random numbers, with TF1's names."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.random.seeds": "get_seed set_random_seed=set_seed",
        "api.v1.arrays": "multinomial",
    },
)
