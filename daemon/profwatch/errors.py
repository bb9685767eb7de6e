"""Expected failures. Only the command line's `main` turns them into exit codes."""


class ProfwatchError(Exception):
    """The work failed. The message names the cause and the remedy."""

    exit_code = 1


class UsageError(ProfwatchError):
    """The arguments or the settings are wrong."""

    exit_code = 2


class TimedOut(ProfwatchError):
    """What was waited for did not happen in time."""

    exit_code = 3
