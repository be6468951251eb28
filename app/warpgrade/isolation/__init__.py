"""Slots, as the service sees them: in containers, or as local processes."""
