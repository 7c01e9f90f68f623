"""The op families. Each module stands alone and is imported on first use."""
