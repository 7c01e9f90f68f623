"""Generators of LLVM IR. A kernel is generic in shape: sizes and addresses are its arguments."""
