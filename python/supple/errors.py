"""The errors that Supple raises."""


class Error(Exception):
    """The base of Supple's errors."""

    __module__ = "supple"


class CompileError(Error):
    """The model cannot be compiled."""

    __module__ = "supple"


class InputError(Error):
    """One call's arguments are refused. The module stays usable."""

    __module__ = "supple"
