"""Grades a folder, a zip or a JSON Lines file, with no server."""
