"""From a file's bytes to Python source."""
