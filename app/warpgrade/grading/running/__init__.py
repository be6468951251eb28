"""Has the sandboxes do their work."""
