"""A course: who is in it, what is set, and the marks."""
