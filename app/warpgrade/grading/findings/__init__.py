"""The codes of findings, and their words."""
