"""A NumPy executor of Triton IR, vectorised over the grid."""
