"""Kernel estimates along one index, in O(n log n) time."""
