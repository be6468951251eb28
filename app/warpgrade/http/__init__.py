"""HTTP: the API and the pages, side by side on what they share."""
