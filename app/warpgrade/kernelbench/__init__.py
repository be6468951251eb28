"""Turns KernelBench's tasks into problems."""
