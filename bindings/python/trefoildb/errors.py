"""One tree of exceptions for every model. It hangs from pymongo's, so handlers written for that keep working."""

from collections.abc import Mapping
from typing import Any

import bson
import pymongo.errors


class Error(pymongo.errors.OperationFailure):
    """Any failure of the database. One about documents has MongoDB's `code` and `details`."""

    def __init__(self, message: str, details: Mapping[str, Any] | None = None) -> None:
        pymongo.errors.OperationFailure.__init__(self, message, (details or {}).get("code"), details)
        self.args = (message,)

    def __reduce__(self) -> tuple[Any, Any]:
        return type(self), (str(self), self.details)


class InvalidError(Error):
    """The statement or its data is wrong."""


class UnsupportedError(Error):
    """It asks for something that Trefoil does not do."""


class NotFoundError(Error):
    """The file, collection, bucket, table or index is not there."""


class AlreadyExistsError(Error):
    """The name is taken."""


class DuplicateKeyError(Error, pymongo.errors.DuplicateKeyError):
    """A unique key or index already holds the value."""


class BulkWriteError(Error, pymongo.errors.BulkWriteError):
    """Some of many writes failed. `details` says which, and counts the others."""


class ConflictError(Error):
    """Another transaction changed the same data, and nothing was written. Run the transaction again."""

    def __init__(self, message: str, details: Mapping[str, Any] | None = None) -> None:
        # The label that retry loops written for pymongo look for.
        super().__init__(message, {**(details or {}), "errorLabels": ["TransientTransactionError"]})


class TooLargeError(Error):
    """A limit of size or memory was passed. Split the work."""


class TimedOutError(Error, pymongo.errors.ExecutionTimeout):
    """A time limit was passed."""


class InUseError(Error):
    """Another process or handle has the file open, or the port is taken."""


class IncompatibleError(Error):
    """The file is not a Trefoil database, or is from a later release. It was left untouched."""


class DamagedError(Error):
    """Stored data is damaged, or its log is missing. Restore a backup."""


class IoError(Error):
    """The storage failed or is full, and nothing was committed."""


class FullError(Error):
    """The file has reached its size limit, and nothing was committed."""


class CommitUnknownError(Error):
    """The storage failed during the commit, which may or may not survive. Reopen the database and look."""


class HistoryLostError(Error):
    """The change feed no longer holds what follows that position."""


class ClosedError(Error):
    """The database or the transaction has ended."""


class BusyError(Error):
    """Other calls hold the memory that this one needs, and nothing was written. Try again."""


class StandbyError(Error):
    """The database is a standby, and nothing was written. Write to its primary, or promote it."""


_BY_KIND = {kind.__name__.removesuffix("Error"): kind for kind in Error.__subclasses__()}
_BY_KIND["Duplicate"] = DuplicateKeyError
# A report may quote a key of any type.
_REPORTS: bson.CodecOptions[dict[str, Any]] = bson.CodecOptions(
    tz_aware=True, datetime_conversion=bson.DatetimeConversion.DATETIME_AUTO
)


def _make(kind: str, message: str, report: bytes | None) -> Error:
    """The exception for one of Rust's kinds of error."""
    return _BY_KIND.get(kind, Error)(message, bson.decode(report, _REPORTS) if report else None)
