"""Data frames in and out, through pyarrow. It is imported on first use, since it is optional."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from .errors import InvalidError

if TYPE_CHECKING:
    import pandas
    import pyarrow

    from ._native import Columns

BATCH_ROWS = 10_000
BATCH_BYTES = 4 << 20
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# The numbers of two rows, the columns that differ, the likeliest of those to be a key, and whether they are static.
Overwrite = tuple[int, int, list[str], str | None, bool]


class FrameColumn(NamedTuple):
    name: str
    cells: list[Any]
    time_unit: int | None
    is_unsigned: bool


def arrow() -> Any:
    try:
        import pyarrow
    except ModuleNotFoundError as error:
        error.add_note("Data frames need pyarrow: pip install 'trefoildb[arrow]'")
        raise
    return pyarrow


def table_of(result: Columns) -> pyarrow.Table:
    pa, (length, columns) = arrow(), result

    def array(name: str, kind: str, data: list[Any]) -> pyarrow.Array:
        if kind == "null":
            return pa.nulls(length)
        if kind:
            arrow_type = pa.timestamp("ns", "UTC") if kind == "time" else pa.type_for_alias(kind)
            return pa.Array.from_buffers(arrow_type, length, [pa.py_buffer(it) for it in data])
        refuse_mix(name, data)
        try:
            return pa.array(data)
        except (pa.ArrowException, OverflowError) as error:
            raise InvalidError(f"column {name!r} fits no Arrow type: {error}") from None

    return pa.table({name: array(name, kind, data) for name, kind, data in columns})


def refuse_mix(path: str, values: list[Any]) -> None:
    """At any depth, pyarrow would turn a bool among floats into 1.0, and a string among bytes into bytes."""
    names = sorted(it.__name__ for it in {type(it) for it in values} - {type(None)})
    if len(names) > 1 and names not in (["float", "int"], ["Decimal", "int"]):
        raise InvalidError(f"column {path!r} mixes {' and '.join(names)}; convert, filter or pivot it in the query")
    if names == ["list"]:
        refuse_mix(path, [item for items in values for item in items or ()])
    elif names == ["dict"]:
        members = defaultdict(list)
        for record in filter(None, values):
            for name, value in record.items():
                members[name].append(value)
        for name, found in members.items():
            refuse_mix(f"{path}.{name}", found)


def pandas_of(table: pyarrow.Table) -> pandas.DataFrame:
    """Integers with gaps stay integers, at any depth. As floats, large ones would be rounded."""
    import pandas

    pa, frame = arrow(), table.to_pandas(integer_object_nulls=True)
    nullable = {pa.int64(): pandas.Int64Dtype(), pa.uint64(): pandas.UInt64Dtype()}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if cells.null_count and cells.type in nullable:
            frame[name] = cells.to_pandas(types_mapper=nullable.get)
    return frame


def read(frame: Any) -> pyarrow.Table:
    """A frame of pandas, of Polars or of anything else that speaks Arrow. A pandas index comes last."""
    pa = arrow()
    try:
        table = from_pandas(frame) if is_pandas(frame) else pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InvalidError(f"the frame cannot be read as Arrow: {error}") from None
    if len(set(table.column_names)) < table.num_columns:
        raise InvalidError(f"the frame repeats the name of a column: {table.column_names}")
    for it in table.schema:
        # Arrow holds these as bare counts of an unknown unit.
        if getattr(it.type, "extension_name", None) == "pandas.period":
            raise InvalidError(f"column {it.name!r} holds periods; convert it with to_timestamp()")
    # Row numbers are not data.
    numbering = [it.name for it in table.schema if is_unnamed_index(it.name) and pa.types.is_integer(it.type)]
    return table.drop_columns(numbering)


def is_pandas(frame: Any) -> bool:
    return "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame)


def from_pandas(frame: pandas.DataFrame) -> pyarrow.Table:
    # `set_index(drop=False)` leaves a copy among the columns.
    index = frame.index.to_frame(index=False)
    copies = [
        it for it in frame.index.names if it in frame.columns and index[it].equals(frame[it].reset_index(drop=True))
    ]
    # Unless told, pyarrow leaves out an index of evenly spaced integers, even one with a name.
    return arrow().Table.from_pandas(frame.reset_index(copies, drop=True) if copies else frame, preserve_index=True)


def is_unnamed_index(name: str) -> bool:
    return name.startswith("__index_level_")


def time_columns(table: pyarrow.Table) -> list[str]:
    types = arrow().types
    return [it.name for it in table.schema if types.is_timestamp(it.type) or types.is_date(it.type)]


def refusal(found: Overwrite, shared: str, remedy: str = "") -> InvalidError:
    earlier, later, columns, *_ = found
    return InvalidError(
        f"row {later} has the {shared} of row {earlier}, and would overwrite its {', '.join(columns)}; "
        f"give {remedy}keep_last=True to let later rows win; nothing was stored"
    )


def batches(table: pyarrow.Table) -> Iterator[tuple[list[FrameColumn], int]]:
    """Parts that each fit a transaction, with the number of their first row."""
    step = max(1, min(BATCH_ROWS, BATCH_BYTES * table.num_rows // max(table.nbytes, 1)))
    for first in range(0, table.num_rows, step):
        part = table.slice(first, step)
        yield [column(name, part[name]) for name in part.column_names], first


def column(name: str, cells: pyarrow.ChunkedArray) -> FrameColumn:
    pa = arrow()
    if pa.types.is_timestamp(cells.type):
        return FrameColumn(name, cells.cast(pa.int64()).to_pylist(), NANOSECONDS[cells.type.unit], False)
    values = cells.to_pylist()
    if pa.types.is_nested(cells.type):
        values = [without_gaps(it) for it in values]
    return FrameColumn(name, values, None, pa.types.is_uint64(cells.type))


def without_gaps(value: Any) -> Any:
    """A struct has the keys of every row, with null for those that this row's map lacks."""
    if isinstance(value, dict):
        return {name: without_gaps(it) for name, it in value.items() if it is not None}
    return [without_gaps(it) for it in value] if isinstance(value, list) else value
