"""Records what a call does, and finds what its result depends on."""
