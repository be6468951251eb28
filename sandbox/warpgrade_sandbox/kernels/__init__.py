"""Triton: its internals, the IR, the allow-list, and compiling."""
