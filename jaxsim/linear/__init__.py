"""Linear algebra on the covariates: whitening, least squares, moment directions."""
