"""Trefoil in your own process: documents, time series and wide rows, in one file and one transaction."""

from . import errors
from ._archive import Archive, ArchiveContents, ArchiveLag
from ._changes import Change, Changes, Commit
from ._collection import Collection
from ._cursors import ChangeStream, Cursor
from ._database import Database, Scope, TestClock, open
from ._native import VERSION as __version__
from ._results import Results
from ._series import Bucket, Point
from ._server import Server
from ._wide import Table
from .errors import Error

__all__ = [
    "Archive",
    "ArchiveContents",
    "ArchiveLag",
    "Bucket",
    "Change",
    "ChangeStream",
    "Changes",
    "Collection",
    "Commit",
    "Cursor",
    "Database",
    "Error",
    "Point",
    "Results",
    "Scope",
    "Server",
    "Table",
    "TestClock",
    "__version__",
    "errors",
    "open",
]
