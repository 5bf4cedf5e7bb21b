"""The front door's error and warning."""


class DataError(ValueError):
    """The data, file or formula cannot be fitted; the message gives the cause and remedy."""


class FitWarning(UserWarning):
    """The fit returned numbers that need care."""
