"""Smoothing along one index: exact kernel sweeps, and a penalised spline."""
