"""Errors that a user can put right. Each message says what, where, and the remedy."""


class DriftloopError(Exception):
    """Base of every error that the command line shows without a traceback."""


class SettingsError(DriftloopError, ValueError):
    """A flag, variable, setting or argument is unknown or out of range."""


class SourceError(DriftloopError):
    """A file or dataset cannot be read, or could be read in more than one way."""


class InvalidValue(DriftloopError, ValueError):
    """One field of one record cannot be used."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class StateError(DriftloopError):
    """A snapshot or model file is damaged, too new, or made with other settings."""


class ClusterError(DriftloopError):
    """Kafka cannot be started, reached or used."""
