"""One module per method, each with its fit and its influence rows."""
