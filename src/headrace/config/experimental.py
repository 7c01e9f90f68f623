"""Settings that TensorFlow calls experimental."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.machine": """VirtualDeviceConfiguration=LogicalDeviceConfiguration get_device_policy
            get_virtual_device_configuration=get_logical_device_configuration get_visible_devices
            list_logical_devices list_physical_devices set_device_policy set_visible_devices
            set_virtual_device_configuration=set_logical_device_configuration""",
    },
)
