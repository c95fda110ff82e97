"""The error that means "the request was wrong", as opposed to "the program is"."""


class InputError(ValueError):
    """Something the user gave cannot be used. The message says what, and how to mend it."""


class UnavailableError(InputError):
    """A dataset's files cannot be had, whatever they are wanted for."""


class TooLargeError(InputError):
    """A model needs more memory than is free."""

    needed: int = 0  # bytes
