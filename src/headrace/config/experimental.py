"""Settings that TensorFlow calls experimental."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.hints": """enable_op_determinism enable_tensor_float_32_execution get_device_details
            get_memory_growth get_synchronous_execution set_memory_growth
            set_synchronous_execution tensor_float_32_execution_enabled""",
        "api.machine": """VirtualDeviceConfiguration=LogicalDeviceConfiguration get_device_policy
            get_virtual_device_configuration=get_logical_device_configuration get_visible_devices
            list_logical_devices list_physical_devices set_device_policy
            set_virtual_device_configuration=set_logical_device_configuration
            set_visible_devices""",
    },
)
