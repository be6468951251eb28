"""Runs the student's Python and records its launches. All that leaves here is a claim."""
