"""Layers and losses, with TF1's parameters."""

from headrace._src.api.v1.spelling import v1_exports as _exports

__getattr__, __dir__, __all__ = _exports(
    __name__,
    {
        "api.v1.arrays": "space_to_batch",
        "api.v1.nn": """conv2d_backprop_filter conv2d_backprop_input ctc_beam_search_decoder
            ctc_loss ctc_loss_v2 depthwise_conv2d_native dilation2d dropout embedding_lookup
            embedding_lookup_sparse erosion2d fused_batch_norm nce_loss relu_layer
            safe_embedding_lookup_sparse sampled_softmax_loss softmax_cross_entropy_with_logits
            softmax_cross_entropy_with_logits_v2 xw_plus_b""",
        "api.v1.programs": "moments",
        "api.v1.rnn.sequences": """bidirectional_dynamic_rnn dynamic_rnn raw_rnn
            static_bidirectional_rnn static_rnn""",
    },
    submodules="rnn_cell",
)
