"""Metrics over many batches. Each gives its value, and the value after one more batch."""

from headrace._src.base.lazy import lazy_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.metrics.means": """accuracy mean mean_absolute_error mean_cosine_distance mean_iou
            mean_per_class_accuracy mean_relative_error mean_squared_error mean_tensor
            percentage_below root_mean_squared_error""",
        "api.v1.metrics.outcomes": """auc false_negatives false_negatives_at_thresholds
            false_positives false_positives_at_thresholds precision precision_at_thresholds recall
            recall_at_thresholds sensitivity_at_specificity specificity_at_sensitivity
            true_negatives true_negatives_at_thresholds true_positives
            true_positives_at_thresholds""",
    },
)
