"""The library's errors. Each message states the cause and the remedy."""


class NgramdError(Exception):
    """An error that the caller can fix."""


class InputError(NgramdError, ValueError):
    """An error for an invalid argument, or an operation that the model does not support.

    `field` is the name of the parameter, if the error concerns one.
    """

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class LimitError(InputError):
    """An error for a request that exceeds a limit."""


class DataError(NgramdError, ValueError):
    """An error for a corpus, an ARPA file or another text file that cannot be read."""


class ModelFormatError(NgramdError, ValueError):
    """An error for a file that is not a complete, valid model that this release can open."""


class NgramdWarning(UserWarning):
    """A warning about an anomaly in an input that could still be read."""
