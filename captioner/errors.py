"""The errors that users see as a message, never as a traceback."""


class CaptionerError(Exception):
    """An input or a step failed. Commands exit with status 1."""


class UsageError(CaptionerError):
    """The request itself is wrong. Commands exit with status 2."""
