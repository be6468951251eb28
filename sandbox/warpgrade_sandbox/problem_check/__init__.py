"""Tries a problem's own Python, for its author."""
