"""Marking by hand: write-ups, marks by a rubric, comments on lines, and their release."""
