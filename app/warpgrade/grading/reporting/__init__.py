"""From what the sandboxes said to a report."""
