"""The stand-in for torch's CUDA, on a machine whose card is virtual."""
