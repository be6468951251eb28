"""The durable queue, and the workers that take from it."""
