"""The messages that cross a sandbox's wall, by conversation. This is all that the service imports."""
