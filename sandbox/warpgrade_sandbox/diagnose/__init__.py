"""Turns measurements into findings."""
