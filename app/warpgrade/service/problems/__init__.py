"""A course's problems, from an instructor's edits to what a student may see."""
