"""The error and the warning of `jaxsim.fit`."""


class DataError(ValueError):
    """The data, file or formula cannot be fitted; the message gives the cause and remedy.

    Example:
        >>> issubclass(jaxsim.DataError, ValueError)
        True
    """


class FitWarning(UserWarning):
    """The fit returned numbers that need care.

    Example:
        >>> issubclass(jaxsim.FitWarning, UserWarning)
        True
    """
