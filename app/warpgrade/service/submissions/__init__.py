"""Students' code: drafting it, sending it, reading its grades, and grading it again."""
