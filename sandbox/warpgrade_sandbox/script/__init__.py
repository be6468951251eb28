"""`warpgrade run`: a script of the user's own on the virtual GPU. It is no submission, and has no sandbox."""
