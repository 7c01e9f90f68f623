"""Weighted losses."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.losses": """Reduction absolute_difference add_loss compute_weighted_loss
            cosine_distance get_losses get_regularization_loss get_regularization_losses
            get_total_loss hinge_loss huber_loss log_loss mean_pairwise_squared_error
            mean_squared_error sigmoid_cross_entropy softmax_cross_entropy
            sparse_softmax_cross_entropy""",
    },
)
