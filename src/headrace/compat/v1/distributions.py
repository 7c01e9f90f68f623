"""The commonest probability distributions."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.distributions.base": "kl_divergence",
        "api.v1.distributions.continuous": "Beta Normal Uniform",
        "api.v1.distributions.discrete": "Bernoulli Categorical",
    },
    left_out="""Dirichlet DirichletMultinomial Distribution Exponential FULLY_REPARAMETERIZED Gamma
        Laplace Multinomial NOT_REPARAMETERIZED RegisterKL ReparameterizationType StudentT""",
)
