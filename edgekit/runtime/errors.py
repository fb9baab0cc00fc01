"""Errors that a user is meant to read. Each message names the thing, the cause and the fix."""


class EdgekitError(Exception):
    """The work failed: a conversion, an accuracy floor, a board."""

    exit_status = 1


class InputError(EdgekitError):
    """A wrong call or a wrong file."""

    exit_status = 2
