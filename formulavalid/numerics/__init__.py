"""Arrays in, arrays out: bases, compiled kernels and exact distributions."""
