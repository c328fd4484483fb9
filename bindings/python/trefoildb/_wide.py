"""A table of wide rows. Each call is a CQL statement with bound values."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from . import _frames
from ._results import Results, Row
from .errors import InvalidError

if TYPE_CHECKING:
    from ._database import Scope

SECOND = datetime.timedelta(seconds=1)


def quoted(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"the name of a column is a string, not {type(name).__name__}")
    return '"' + name.replace('"', '""') + '"'


class Table:
    """A key is the values of the primary key, in order. Names of columns are exact, with their letter case."""

    def __init__(self, scope: Scope, name: str) -> None:
        self._scope = scope
        self.name, self._key = scope._models().wide.describe(name)

    def __repr__(self) -> str:
        return f"Table({self.name!r})"

    def _insert(self, columns: Iterable[str], ttl: datetime.timedelta | None, condition: str = "") -> str:
        names = [quoted(name) for name in columns]
        if ttl is not None and ttl < datetime.timedelta():
            raise InvalidError(f"a TTL cannot be negative, as {ttl} is")
        # Rounded up, since zero means for ever.
        using = "" if ttl is None else f" USING TTL {-(-ttl // SECOND)}"
        return f"INSERT INTO {self.name} ({', '.join(names)}) VALUES ({', '.join('?' * len(names))}){condition}{using}"

    def _where(self, key: tuple[Any, ...], fewest: int) -> str:
        if not fewest <= len(key) <= len(self._key):
            raise InvalidError(f"the key of {self.name} is ({', '.join(self._key)}), but {len(key)} values were given")
        return " WHERE " * bool(key) + " AND ".join(f"{quoted(name)} = ?" for name in self._key[: len(key)])

    def insert(self, row: Mapping[str, Any], *, ttl: datetime.timedelta | None = None) -> None:
        """Writes a row. Columns that it does not name keep their values."""
        self._scope.cql(self._insert(row, ttl), list(row.values()))

    def insert_new(self, row: Mapping[str, Any], *, ttl: datetime.timedelta | None = None) -> bool:
        """Writes a row unless one has its key, and returns whether it did."""
        return next(self._scope.cql(self._insert(row, ttl, " IF NOT EXISTS"), list(row.values())))["[applied]"]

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
        for columns, first in _frames.batches(table):
            wide.cql_for_each(self._insert(table.column_names, ttl), columns, first)
        return table.num_rows

    def get(self, *key: Any) -> Row | None:
        """The row with this whole key."""
        return next(self._scope.cql(f"SELECT * FROM {self.name}{self._where(key, len(self._key))}", key), None)

    def rows(self, *prefix: Any) -> Results:
        """In order, the rows whose key begins so: a partition and any leading clustering values, or nothing."""
        return self._scope.cql(f"SELECT * FROM {self.name}{self._where(prefix, 0)}", prefix)

    def delete(self, *prefix: Any) -> None:
        """Deletes one row, a range or a partition."""
        self._scope.cql(f"DELETE FROM {self.name}{self._where(prefix, 1)}", prefix)
