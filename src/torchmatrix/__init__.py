"""Matrix CI for PyTorch CUDA extensions."""
