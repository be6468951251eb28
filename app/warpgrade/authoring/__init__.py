"""Starting and checking a problem. An author's Python is neither run nor parsed here, only in sandboxes."""
