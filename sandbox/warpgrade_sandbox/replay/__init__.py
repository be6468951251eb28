"""Launches recorded kernels on secret inputs. Never sees the student's Python."""
