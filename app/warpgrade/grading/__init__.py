"""File in, report out: the one path that the command line, the API and workers share."""
