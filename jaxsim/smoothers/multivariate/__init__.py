"""Kernels in several variables, as sums over tiles of pairs."""
