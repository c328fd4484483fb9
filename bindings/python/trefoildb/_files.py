"""Keyword arguments as the flags of `trefoil import` and `trefoil export`."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence

Option = str | int | bool | Sequence[str | int] | None


def flags(options: Mapping[str, Option]) -> list[str]:
    """A list repeats its flag, and `True` gives it alone."""
    spelt = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            spelt.append(flag)
        elif value is not False and value is not None:
            spelt += [f"{flag}={item}" for item in ([value] if isinstance(value, str | int) else value)]
    return spelt


def count_and_warn(count: int, notes: list[str]) -> int:
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return count


@contextlib.contextmanager
def new_file(path: str | os.PathLike[str]) -> Iterator[None]:
    """Refuses to overwrite `path`, and removes it again if the block fails."""
    open(path, "x").close()
    try:
        yield
    except BaseException:
        os.remove(path)
        raise
