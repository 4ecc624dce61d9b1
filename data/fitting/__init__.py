"""Fits the constants of data/kernels.json to published kernel and collective timings."""
