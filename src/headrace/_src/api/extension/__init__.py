"""What users add to the runtime: ops, gradients and tracing engines."""
