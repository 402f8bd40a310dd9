"""The errors that a user can mend."""


class InputError(ValueError):
    """Bad input. The message gives the rule, the offending value and the remedy.

    It is a `ValueError`. The commands print its message and exit with status 2.
    """


class LimitError(InputError):
    """Valid input that is past a stated size limit. Catching `InputError` catches it too."""


class TooFewRoundsError(InputError):
    """A log has too few usable rounds to fit."""
