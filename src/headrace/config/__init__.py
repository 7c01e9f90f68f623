"""Settings of the whole process."""

from headrace._src.base.lazy import lazy_exports as _lazy_exports

__getattr__, __dir__, __all__ = _lazy_exports(
    __name__,
    {
        "api.machine": """LogicalDevice LogicalDeviceConfiguration PhysicalDevice
            get_logical_device_configuration get_soft_device_placement get_visible_devices
            list_logical_devices list_physical_devices set_logical_device_configuration
            set_soft_device_placement set_visible_devices""",
        "function.polymorphic": """experimental_functions_run_eagerly=functions_run_eagerly
            experimental_run_functions_eagerly=run_functions_eagerly functions_run_eagerly
            run_functions_eagerly""",
    },
    submodules="experimental optimizer threading",
)
