"""A bucket of time series."""

from __future__ import annotations

import datetime
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from . import _frames, _native
from ._results import Results
from .errors import InvalidError

if TYPE_CHECKING:
    import pyarrow

    from ._database import Scope

# A number is nanoseconds since 1970.
Time = datetime.datetime | int
QUERY_TIMEOUT = datetime.timedelta(minutes=1)


class Point(TypedDict):
    """A dictionary, as influxdb-client takes too. Without a time, it gets that of the write."""

    measurement: str
    fields: Mapping[str, float | int | str | bool | None]
    tags: NotRequired[Mapping[str, Any]]
    time: NotRequired[Time]


class Bucket:
    """A named set of series. A later point with the same measurement, tags and time overwrites the fields it has."""

    def __init__(self, scope: Scope, name: str) -> None:
        self._scope, self.name = scope, name

    def __repr__(self) -> str:
        return f"Bucket({self.name!r})"

    def _series(self) -> _native.Series:
        return self._scope._models().series

    def write(self, points: Point | Iterable[Point]) -> int:
        """Writes every point or none, and returns how many. A field that is None or NaN is left out."""
        if isinstance(points, str | bytes):
            raise InvalidError("for line protocol, use write_lines")
        return self._series().write_points(self.name, [points] if isinstance(points, Mapping) else points)

    def write_lines(self, lines: str | Iterable[str], *, precision: Literal["ns", "us", "ms", "s"] = "ns") -> int:
        """Like `write`, for InfluxDB's line protocol."""
        return self._series().write_lines(self.name, lines if isinstance(lines, str) else "\n".join(lines), precision)

    def write_frame(
        self,
        frame: Any,
        measurement: str,
        *,
        tags: Iterable[str] = (),
        time: str | None = None,
        keep_last: bool = False,
    ) -> int:
        """Writes a point for each row that has a value, and returns how many.

        `time` may be left out if one column, or the index, holds times. The columns that are not `tags`
        become fields. Rows that would overwrite each other are refused, unless `keep_last` lets the later win.
        Points past the bucket's retention are passed over with a warning, unless all are.
        Outside a transaction it commits in batches, and those before a failure stay.
        """
        table = _frames.read(frame)
        # An empty result has no columns, or none with a type.
        if not table.num_rows:
            return self.write([])
        if time is None:
            found = _frames.time_columns(table)
            if len(found) != 1:
                raise InvalidError(f"the frame has {len(found)} columns of times; name one with time=")
            [time] = found
        leading = [time, *([tags] if isinstance(tags, str) else tags)]
        if absent := [name for name in leading if name not in table.column_names]:
            raise InvalidError(f"the frame has no column {absent[0]!r}; it has {table.column_names}")
        if len(set(leading)) < len(leading):
            raise InvalidError(f"a column is named twice among the time and the tags: {leading}")
        fields = [name for name in table.column_names if name not in leading]
        if not fields:
            raise InvalidError("the frame has no column left for a field")
        if any(map(_frames.is_unnamed_index, fields)):
            raise InvalidError("the frame's index has no name; name it or drop it")
        table, tags = table.select(leading + fields), leading[1:]
        if not keep_last:
            self._refuse_overwrites(table, measurement, tags, fields)
        return self._write_parts(table, measurement, len(tags))

    def _refuse_overwrites(self, table: pyarrow.Table, measurement: str, tags: list[str], fields: list[str]) -> None:
        if found := self._series().first_overwrite(measurement, _frames.batches(table), len(tags), fields):
            _, _, _, likely, _ = found
            remedy = f"tags={[*tags, likely]} if {likely}" if likely else "tags= if a column"
            raise _frames.refusal(found, "time and tags", f"{remedy} tells the rows apart, or ")

    def _write_parts(self, table: pyarrow.Table, measurement: str, tag_count: int) -> int:
        series, stored, expired, reason = self._series(), 0, 0, ""
        for part, first in _frames.batches(table):
            new, old, cause = series.write_frame(self.name, measurement, part, tag_count, first)
            stored, expired, reason = stored + new, expired + old, reason or cause
        if expired and not stored:
            raise InvalidError(f"no point is recent enough, so nothing was stored: {reason}")
        if expired:
            warnings.warn(f"passed over {expired} of {stored + expired} rows: {reason}", stacklevel=3)
        return stored

    def influxql(
        self, statement: str, params: Mapping[str, Any] | None = None, *, timeout: datetime.timedelta = QUERY_TIMEOUT
    ) -> Results:
        """Runs one statement with this bucket as its database. It reads a parameter as `$name`."""
        rows = self._series().influxql(self.name, statement, params, timeout)
        return Results(lambda: rows, self)

    def delete(
        self,
        start: Time | None,
        stop: Time | None,
        *,
        measurement: str | None = None,
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        """Deletes the points from `start` up to but not including `stop`. None leaves that end open."""
        # pandas gives NaT as the least or greatest of no times, and it must not pass for an open end.
        if start != start or stop != stop:  # noqa: PLR0124
            raise InvalidError("start or stop is a missing time; to leave an end open, give None")
        self._series().delete(self.name, start, stop, measurement, tags)

    def retention(self) -> datetime.timedelta | None:
        """How long points are kept, unless for ever."""
        return self._series().retention(self.name)

    def set_retention(self, retention: datetime.timedelta | None) -> None:
        self._series().set_retention(self.name, retention)

    def drop(self) -> None:
        self._series().drop_bucket(self.name)
