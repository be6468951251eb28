"""Problem folders. Nothing here runs an author's Python."""
