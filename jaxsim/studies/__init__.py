"""Many fits at once: batches of data sets, and Monte Carlo studies."""
