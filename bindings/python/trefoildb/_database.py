"""The database, its transactions, and the calls that they share."""

from __future__ import annotations

import contextlib
import contextvars
import datetime
import inspect
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypeVar

from . import _files, _native
from ._archive import ArchiveLag
from ._changes import Changes
from ._collection import Collection
from ._commands import DEFAULT_CODEC, Codec, Commands, Document, Documents
from ._results import Results, Row
from ._series import QUERY_TIMEOUT, Bucket
from ._server import Server
from ._values import EPOCH, MICROSECOND, micros_of
from ._wide import Table
from .errors import InvalidError

Path = str | os.PathLike[str]
Durability = Literal["synced", "relaxed"]
Isolation = Literal["snapshot", "serializable"]
T = TypeVar("T")

os.register_at_fork(after_in_child=_native.note_fork)


class TestClock:
    """A clock that moves only when told to, so that a test of expiry need not wait."""

    __test__ = False

    def __init__(self, start: datetime.datetime | None = None) -> None:
        """By default it stands at the present."""
        self._now = EPOCH + micros_of(start or datetime.datetime.now(datetime.UTC)) * MICROSECOND
        self._native = _native.Clock(micros_of(self._now))

    def now(self) -> datetime.datetime:
        return self._now

    def advance(self, duration: datetime.timedelta) -> None:
        if duration < datetime.timedelta():
            raise InvalidError("a database's time never goes back")
        self._now += duration
        self._native.advance(duration)


class Models:
    """The native calls of one scope."""

    __slots__ = ("documents", "nesting", "scope", "series", "wide")

    def __init__(self, scope: _native.Scope) -> None:
        self.scope, self.documents, self.series, self.wide = scope, scope.documents(), scope.series(), scope.wide()
        # Held while a block is open directly inside this one.
        self.nesting = threading.Lock()


class Scope:
    """Where calls run: on a `Database`, or in one of its transactions."""

    def __init__(self, models: Models, codec: Codec) -> None:
        self._own, self._codec = models, codec

    def _models(self) -> Models:
        return self._own

    def _commands(self, database: str) -> Commands:
        return Commands(self._models().documents, database, self._codec)

    def collection(self, name: str) -> Collection:
        """The collection or view called `database.name`. A collection is made on first use."""
        return Collection(self, name)

    def collection_names(self, database: str) -> list[str]:
        return [it["name"] for it in self.cursor_command(database, {"listCollections": 1, "nameOnly": True})]

    def command(self, database: str, command: Document | str) -> Row:
        """Runs one of MongoDB's commands that answers with a document, such as `create` or `collMod`."""
        reply = self._commands(database).run({command: 1} if isinstance(command, str) else command)
        if isinstance(reply, Documents):
            raise InvalidError("the command has run, but it answers with a cursor; use cursor_command")
        return reply

    def cursor_command(self, database: str, command: Document) -> Results:
        """Runs one of MongoDB's commands that answers with a cursor."""
        source = self._commands(database).run(command)
        if not isinstance(source, Documents):
            raise InvalidError("the command has run, but it answers with a document; use command")
        return Results(lambda: source, self)

    def bucket(self, name: str) -> Bucket:
        """Calls on it raise `NotFoundError` until it is made."""
        return Bucket(self, name)

    def create_bucket(self, name: str, *, retention: datetime.timedelta | None = None) -> Bucket:
        """Makes a bucket that keeps points for `retention`, at least an hour, or for ever."""
        self._models().series.create_bucket(name, retention)
        return self.bucket(name)

    def bucket_names(self) -> list[str]:
        return self._models().series.bucket_names()

    def flux(
        self, script: str, params: Mapping[str, Any] | None = None, *, timeout: datetime.timedelta = QUERY_TIMEOUT
    ) -> Results:
        """The rows of every table, each with `result` and `table`. The script reads a parameter as `params.name`."""
        rows = self._models().series.flux(script, params, timeout)
        return Results(lambda: rows, self)

    def table(self, name: str) -> Table:
        """The table called `keyspace.name`, spelled as in CQL. It must exist."""
        return Table(self, name)

    def cql(self, text: str, params: Sequence[Any] | Mapping[str, Any] | None = None) -> Results:
        """Runs one statement with a sequence for `?` or a mapping for `:name`; or, without `params`, a script."""
        rows = self._models().wide.cql(text, params)
        return Results(lambda: rows, self)


class Database(Scope):
    """What `open` returns. Threads may share it. It closes when nothing refers to it, or the program ends."""

    def __init__(self, native: _native.Database, durability: Durability, codec: Codec) -> None:
        super().__init__(Models(native.scope()), codec)
        self._native, self._durability = native, durability
        # The transaction of the running thread or task, if it is in one.
        self._current = contextvars.ContextVar("transaction", default=self._own)
        self._servers: list[_native.Server] = []
        self._close = weakref.finalize(self, shut, native, self._servers)

    def _models(self) -> Models:
        return self._current.get()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops its servers and closes it, which leaves one file."""
        self._close()

    @contextlib.contextmanager
    def _within(self, models: Models) -> Iterator[Scope]:
        token = self._current.set(models)
        try:
            yield Scope(models, self._codec)
        finally:
            self._current.reset(token)

    @contextlib.contextmanager
    def transaction(
        self,
        *,
        isolation: Isolation | None = None,
        durability: Durability | None = None,
        timeout: datetime.timedelta | None = None,
    ) -> Iterator[Scope]:
        """Makes this thread's or task's calls in the block one transaction, which an exception rolls back.

        The end of the block may raise `ConflictError`. Inside another transaction this is a savepoint.
        """
        outer = self._models()
        with contextlib.ExitStack() as stack:
            if outer is self._own:
                native = self._native.begin((isolation or "snapshot", durability or self._durability, timeout))
            elif (isolation, durability, timeout) != (None, None, None):
                raise InvalidError("a transaction inside another has the outer one's isolation, durability and timeout")
            # Savepoints form a stack. Were two side by side, a failure in one would undo the other's writes.
            elif not outer.nesting.acquire(blocking=False):
                raise InvalidError("another task or thread has a nested block open in this transaction")
            else:
                stack.callback(outer.nesting.release)
                native = outer.scope
                native.nest()
            keep = False
            try:
                with self._within(Models(native)) as scope:
                    yield scope
                keep = True
            finally:
                native.end(keep)

    def with_transaction(
        self,
        callback: Callable[[Scope], T],
        *,
        isolation: Isolation | None = None,
        durability: Durability | None = None,
        timeout: datetime.timedelta | None = None,
    ) -> T:
        """Like `transaction`, but after a conflict `callback` runs again, until it commits.

        So it should change nothing outside the database, nor wait for another thread's write.
        """

        def call(scope: Scope) -> T:
            result = callback(scope)
            # Its body would run after the commit, outside the transaction.
            if inspect.iscoroutine(result):
                result.close()
                raise InvalidError("the callback cannot be async; use `with db.transaction():` inside the coroutine")
            return result

        if self._models() is not self._own:
            with self.transaction(isolation=isolation, durability=durability, timeout=timeout) as scope:
                return call(scope)

        def attempt(native: _native.Scope) -> T:
            with self._within(Models(native)) as scope:
                return call(scope)

        return self._native.retry((isolation or "snapshot", durability or self._durability, timeout), attempt)

    def serve(
        self,
        *,
        bind: str = "127.0.0.1",
        mongo_port: int = 27017,
        influx_port: int = 8086,
        cql_port: int = 9042,
        user: tuple[str, str] | None = None,
        token: str | None = None,
        allow_anonymous: bool = False,
        tls: tuple[Path, Path] | None = None,
        org: str | None = None,
        bucket: str | None = None,
        replica_set: str | None = None,
        advertise: str | None = None,
        cql_advertise: str | None = None,
        datacenter: str | None = None,
    ) -> Server:
        """Opens the three protocols, with the options of `trefoil serve`. Port 0 picks a free one.

        `user` is a name and a password, and `tls` a chain of certificates and its key. Every port
        accepts connections when this returns.
        """
        logins = {"user": user, "token": token, "allow_anonymous": allow_anonymous, "tls": tls}
        places = {"bind": bind, "ports": (mongo_port, influx_port, cql_port), "org": org, "bucket": bucket}
        names = {"replica_set": replica_set, "advertise": advertise, "datacenter": datacenter}
        self._servers.append(native := self._native.serve(logins | places | names | {"cql_advertise": cql_advertise}))
        return Server(native, self, bind, tls is not None)

    def changes(
        self, *, after: str | None = None, since: datetime.datetime | None = None, oldest: bool = False
    ) -> Changes:
        """Follows the change feed: from now, after a position, since a time, or from the oldest commit kept."""
        native = self._native.changes(after, None if since is None else micros_of(since), oldest)
        return Changes(native, self._codec, self)

    def keep_changes(self, *, max_age: datetime.timedelta | None = None, max_bytes: int | None = None) -> None:
        """Keeps the change feed on, read or not. By default it holds a day or 256 MiB."""
        self._native.keep_changes(max_age, max_bytes)

    def stop_changes(self) -> None:
        """Switches the change feed off, and drops its history."""
        self._native.stop_changes()

    def settle(self) -> None:
        """Does the background work that is due, such as reclaiming what has expired, and waits for it."""
        self._native.settle()

    def backup(self, destination: Path) -> None:
        """Copies one moment of the database into a new file, while reads and writes go on."""
        self._native.backup(destination)

    @property
    def is_standby(self) -> bool:
        """Whether it applies another database's commits, and refuses writes with `StandbyError`."""
        return self._native.is_standby()

    def promote(self) -> None:
        """Makes a standby take writes, once it has taken all that it can from the archive that it follows."""
        if obstacle := self._native.promote():
            warnings.warn(f"it may lack commits that are in its archive: {obstacle}", RuntimeWarning, stacklevel=2)

    def archive_lag(self) -> ArchiveLag | None:
        """How far behind its archive is, or the standby itself. `None` unless it writes or follows one."""
        lag = self._native.archive_lag()
        return lag and ArchiveLag(*lag)

    def import_file(self, file: Path, **options: _files.Option) -> int:
        """Loads a file as `trefoil import` does, and counts what it stored. `tag_columns=` is `--tag-columns`."""
        return _files.count_and_warn(*self._native.import_file(file, _files.flags(options)))

    def export_file(self, file: Path, **options: _files.Option) -> int:
        """Writes a new file as `trefoil export` does, and counts what it wrote. A failure leaves no file."""
        with _files.new_file(file):
            return _files.count_and_warn(*self._native.export_file(file, _files.flags(options)))

    def compact(self) -> None:
        """Returns the file's unused space. It raises `InUseError` if a transaction or cursor stays open."""
        self._native.compact()


def shut(native: _native.Database, servers: list[_native.Server]) -> None:
    for server in servers:
        server.stop()
    native.close()


def open(
    path: Path,
    *,
    create: bool = True,
    read_only: bool = False,
    commands: bool = True,
    durability: Durability = "synced",
    memory_budget: int | None = None,
    file_size_limit: int | None = None,
    trust_clock: bool = False,
    clock: TestClock | None = None,
    archive: Path | None = None,
    archive_keep: datetime.timedelta | None = None,
    archive_backlog: int | None = None,
    follow: Path | None = None,
    codec_options: Codec = DEFAULT_CODEC,
) -> Database:
    """Opens a file, a `postgres://` URL, or with `:memory:` a new database in memory. Sizes are in bytes."""
    limits = {"memory_budget": memory_budget, "file_size_limit": file_size_limit}
    time = {"trust_clock": trust_clock, "clock": clock and clock._native}
    copies = {"archive": archive, "archive_keep": archive_keep, "archive_backlog": archive_backlog, "follow": follow}
    manner = {"create": create, "read_only": read_only, "commands": commands, "durability": durability}
    native = _native.Database(path, {**manner, **limits, **time, **copies})
    return Database(native, durability, codec_options)
