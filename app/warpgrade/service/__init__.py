"""What the API and the pages can do, and who may. Nothing here knows of HTTP."""
