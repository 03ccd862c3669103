"""Loading and compiling kernels ahead of their use."""
