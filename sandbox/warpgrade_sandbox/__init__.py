"""Everything that runs inside a sandbox. Private: only `protocol` is shared with the service."""
