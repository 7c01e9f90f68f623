"""Activations, convolutions, pools, losses and embeddings."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.maths.activations": "l2_normalize log_softmax sigmoid softmax softplus",
        "api.maths.elementary": "tanh",
        "api.maths.sorting": "approx_max_k approx_min_k in_top_k top_k",
        "api.nn.activations": """bias_add crelu elu gelu isotonic_regression leaky_relu relu relu6
            selu silu softsign swish=silu""",
        "api.nn.blocks": "depth_to_space space_to_batch space_to_depth with_space_to_batch",
        "api.nn.convolutions": """atrous_conv2d atrous_conv2d_transpose conv1d conv1d_transpose
            conv2d conv2d_transpose conv3d conv3d_transpose conv_transpose convolution
            depthwise_conv2d depthwise_conv2d_backprop_filter depthwise_conv2d_backprop_input
            dilation2d erosion2d separable_conv2d""",
        "api.nn.ctc": """collapse_repeated ctc_beam_search_decoder ctc_greedy_decoder ctc_loss
            ctc_unique_labels""",
        "api.nn.dropout": "dropout",
        "api.nn.embeddings": """embedding_lookup embedding_lookup_sparse
            safe_embedding_lookup_sparse""",
        "api.nn.losses": """compute_average_loss l2_loss log_poisson_loss scale_regularization_loss
            sigmoid_cross_entropy_with_logits softmax_cross_entropy_with_logits
            sparse_softmax_cross_entropy_with_logits weighted_cross_entropy_with_logits""",
        "api.nn.normalization": """batch_norm_with_global_normalization batch_normalization
            local_response_normalization lrn=local_response_normalization moments normalize_moments
            sufficient_statistics weighted_moments zero_fraction""",
        "api.nn.pooling": """avg_pool avg_pool1d avg_pool2d avg_pool3d fractional_avg_pool
            fractional_max_pool max_pool max_pool1d max_pool2d max_pool3d max_pool_with_argmax
            pool""",
        "api.nn.sampled": "nce_loss sampled_softmax_loss",
        "api.random.candidates": """all_candidate_sampler compute_accidental_hits
            fixed_unigram_candidate_sampler learned_unigram_candidate_sampler""",
    },
    submodules="experimental",
)
