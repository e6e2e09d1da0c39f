"""The CUDA sources, each beside the Python that chooses its grids and arguments."""
