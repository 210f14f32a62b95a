"""Training of guiders. Needs PyTorch."""
