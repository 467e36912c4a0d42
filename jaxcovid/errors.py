"""Failures that a user can mend. Each message names the cause and the remedy, and is shown as it is."""


class JaxcovidError(Exception):
    """A job could not be done. The command exits with status 1."""


class DataError(JaxcovidError, ValueError):
    """An image, a sheet or a data set cannot be used as it is."""


class UsageError(JaxcovidError, ValueError):
    """The settings asked for make no sense. The command exits with status 2."""


def require(condition: bool, message: str) -> None:
    """Refuse a setting that makes no sense."""
    if not condition:
        raise UsageError(message)
