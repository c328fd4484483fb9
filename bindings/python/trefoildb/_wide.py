"""A table of wide rows."""

from __future__ import annotations

import datetime
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _frames
from ._results import Results, Row
from .errors import InvalidError

if TYPE_CHECKING:
    from ._database import Scope

SECOND = datetime.timedelta(seconds=1)


def whole_seconds(ttl: datetime.timedelta | None) -> int | None:
    if ttl is not None and ttl < datetime.timedelta():
        raise InvalidError(f"a TTL cannot be negative, as {ttl} is")
    # Rounded up, since zero means for ever.
    return None if ttl is None else -(-ttl // SECOND)


class Table:
    """A key is the values of the primary key, in order. Names of columns are exact, with their letter case."""

    def __init__(self, scope: Scope, name: str) -> None:
        self._scope = scope
        self.name, self._key = scope._models().wide.describe(name)

    def __repr__(self) -> str:
        return f"Table({self.name!r})"

    def _insert(self, verb: str, row: Mapping[str, Any], ttl: datetime.timedelta | None) -> Results:
        for name in row:
            if not isinstance(name, str):
                raise TypeError(f"the name of a column is a string, not {type(name).__name__}")
        values = [*row.values()] if ttl is None else [*row.values(), whole_seconds(ttl)]
        rows = self._scope._models().wide.call((self.name, verb, list(row), ttl is not None), values)
        return Results(lambda: rows, self._scope)

    def _by_key(self, verb: str, key: tuple[Any, ...], fewest: int) -> Results:
        if not fewest <= len(key) <= len(self._key):
            raise InvalidError(f"the key of {self.name} is ({', '.join(self._key)}), but {len(key)} values were given")
        rows = self._scope._models().wide.call((self.name, verb, self._key[: len(key)], False), key)
        return Results(lambda: rows, self._scope)

    def insert(self, row: Mapping[str, Any], *, ttl: datetime.timedelta | None = None) -> None:
        """Writes a row. Columns that it does not name keep their values."""
        self._insert("insert", row, ttl)

    def insert_new(self, row: Mapping[str, Any], *, ttl: datetime.timedelta | None = None) -> bool:
        """Writes a row unless one has its key, and returns whether it did."""
        return next(self._insert("insert_new", row, ttl))["[applied]"]

    def write_frame(self, frame: Any, *, ttl: datetime.timedelta | None = None, keep_last: bool = False) -> int:
        """Inserts each row of a data frame, and returns how many.

        Rows that would overwrite each other are refused, unless `keep_last` lets the later win.
        Outside a transaction it commits in batches, and those before a failure stay.
        """
        table, wide = _frames.read(frame), self._scope._models().wide
        if any(map(_frames.is_unnamed_index, table.column_names)):
            raise InvalidError("the frame's index has no name; name it or drop it")
        # Without its whole key no row can be stored, and the statement says which column is missing.
        needs_check = not keep_last and table.num_rows and set(self._key) <= set(table.column_names)
        if needs_check and (found := wide.first_overwrite(self.name, table.column_names, _frames.batches(table))):
            *_, is_static = found
            raise _frames.refusal(found, "partition" if is_static else "key")
        call = (self.name, "insert", table.column_names, ttl is not None)
        for columns, first in _frames.batches(table):
            wide.call_for_each(call, whole_seconds(ttl), columns, first)
        return table.num_rows

    def get(self, *key: Any) -> Row | None:
        """The row with this whole key."""
        return next(self._by_key("read", key, len(self._key)), None)

    def rows(self, *prefix: Any) -> Results:
        """In order, the rows whose key begins so: a partition and any leading clustering values, or nothing."""
        return self._by_key("read", prefix, 0)

    def delete(self, *prefix: Any) -> None:
        """Deletes one row, a range or a partition."""
        self._by_key("delete", prefix, 1)
