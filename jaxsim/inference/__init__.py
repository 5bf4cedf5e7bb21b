"""What follows a fit: predictions, covariances, tests, bands, effects and the bootstrap."""
