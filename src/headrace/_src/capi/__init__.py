"""The C API: a shim that programs link to, and the bindings that it calls."""
