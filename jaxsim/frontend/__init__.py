"""The front door: formulas, files, validation, results and the command line."""
