"""A slot: a supervisor, a warm parent, and one confined single-use child at a time."""
