"""The durable queue: its jobs, their order, and the workers that it offers them to."""
