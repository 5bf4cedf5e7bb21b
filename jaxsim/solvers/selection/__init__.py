"""The choice of which coefficients may differ from 0."""
