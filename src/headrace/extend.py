"""Adding ops, gradients, passes and engines. Each function returns a handle that undoes it."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.extension.gradients": "no_gradient register_gradient",
        "api.extension.user_ops": "register_op",
        "capi.plugins": "register_filesystem_library",
        "devices.custom": "register_device",
        "engine.user_passes": "register_pass",
        "fs.registry": "register_filesystem",
        "function.engines": "register_tracing_engine set_default_tracing_engine",
    },
)
