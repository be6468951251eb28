"""Runs one case on the executor, and keeps what the debugger shows of it."""
