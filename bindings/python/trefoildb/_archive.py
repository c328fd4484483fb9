"""Looking at an archive, and restoring from it."""

import dataclasses
import datetime
import os
import warnings

from . import _native
from ._values import EPOCH, MICROSECOND, micros_of


def _time(micros: int) -> datetime.datetime:
    return EPOCH + micros * MICROSECOND


@dataclasses.dataclass(frozen=True)
class ArchiveContents:
    """What an archive holds."""

    periods: list[tuple[datetime.datetime, datetime.datetime]]
    """Those in which every moment can be restored, oldest first. Between two of them the archive has a gap."""
    awaiting_base: datetime.datetime | None
    """The time of the last commit, if that follows a gap and cannot be restored until a base copy has arrived."""
    problems: list[str]
    """Names each object that was found to be missing, damaged or foreign."""


@dataclasses.dataclass(frozen=True)
class ArchiveLag:
    """How far an archive is behind its database, or a standby behind its archive."""

    time: datetime.timedelta
    unsent_bytes: int
    is_failing: bool
    gaps: int


class Archive:
    """An archive in a folder or at `s3://bucket/prefix`. A database may be writing to it meanwhile."""

    def __init__(self, place: str | os.PathLike[str]) -> None:
        self._place = place

    def contents(self) -> ArchiveContents:
        """What can be restored. It reads only a few objects."""
        return self._read(check=False)

    def check(self) -> ArchiveContents:
        """The same, once every object has been read and verified."""
        return self._read(check=True)

    def _read(self, check: bool) -> ArchiveContents:
        periods, awaiting, problems = _native.archive_contents(self._place, check)
        times = [(_time(first), _time(last)) for first, last in periods]
        return ArchiveContents(times, None if awaiting is None else _time(awaiting), problems)

    def restore(
        self,
        destination: str | os.PathLike[str],
        *,
        at: datetime.datetime | str | None = None,
        memory_budget: int | None = None,
    ) -> datetime.datetime:
        """Makes a new database with the transactions committed by `at`, or with all, and returns the moment it shows.

        `at` may be text such as `10m ago`. It warns of what was wrong with the archive, and of data that has expired.
        """
        moment = micros_of(at) if isinstance(at, datetime.datetime) else at
        micros, has_expired_data, notes = _native.restore(self._place, destination, moment, memory_budget)
        if has_expired_data:
            notes.append("some restored data has expired since; to read it, open the copy with clock=TestClock(moment)")
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return _time(micros)
