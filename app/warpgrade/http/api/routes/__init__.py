"""The routes under /api/v1. They validate and delegate."""
