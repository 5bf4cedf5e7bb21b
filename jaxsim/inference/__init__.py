"""What follows a fit: predictions, influence rows and covariances."""
