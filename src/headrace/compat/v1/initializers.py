"""TF1's initialisers."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.assigning": """global_variables=global_variables_initializer
            local_variables=local_variables_initializer tables_initializer
            variables=variables_initializer""",
        "api.v1.initializers": """constant=Constant glorot_normal=GlorotNormal
            glorot_uniform=GlorotUniform he_normal he_uniform identity=Identity lecun_normal
            lecun_uniform ones=Ones orthogonal=Orthogonal random_normal=RandomNormal
            random_uniform=RandomUniform truncated_normal=TruncatedNormal
            uniform_unit_scaling=UniformUnitScaling variance_scaling=VarianceScaling
            zeros=Zeros""",
    },
)
