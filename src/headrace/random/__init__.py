"""Random numbers: seeded, stateless, or from a generator."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.random.algorithms": "Algorithm",
        "api.random.candidates": """all_candidate_sampler fixed_unigram_candidate_sampler
            learned_unigram_candidate_sampler log_uniform_candidate_sampler
            uniform_candidate_sampler""",
        "api.random.generator": """Generator create_rng_state get_global_generator
            set_global_generator""",
        "api.random.seeded": "categorical gamma normal poisson shuffle truncated_normal uniform",
        "api.random.seeds": "set_seed",
        "api.random.stateless": """fold_in split stateless_binomial stateless_categorical
            stateless_gamma stateless_normal stateless_parameterized_truncated_normal
            stateless_poisson stateless_truncated_normal stateless_uniform""",
    },
    submodules="experimental",
)
