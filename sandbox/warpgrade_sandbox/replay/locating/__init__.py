"""Finds the line of a mistake, by trying small edits until one makes the file right."""
