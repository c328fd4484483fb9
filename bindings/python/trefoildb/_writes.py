"""Inserts, updates and deletes, one or many."""

from collections.abc import Iterator, Mapping
from typing import Any

import bson
from bson import ObjectId
from bson.raw_bson import RawBSONDocument

from ._commands import Commands, Document, Pipeline, encode, fields_of
from .errors import BulkWriteError, InvalidError

BATCH_WRITES = 10_000
BATCH_BYTES = 8 << 20
COUNTS = {"insert": "nInserted", "update": "nMatched", "delete": "nRemoved"}
# The options that belong to a whole call, and not to one of its writes.
OF_THE_CALL = ("bypass_document_validation", "comment", "let", "session")


def with_id(document: Any) -> Document:
    """As in pymongo, the caller's own document is given the `_id` that it lacks."""
    if not isinstance(document, Mapping):
        raise InvalidError(f"a document is a mapping, not {type(document).__name__}")
    if not isinstance(document, RawBSONDocument) and "_id" not in document:
        document["_id"] = ObjectId()  # type: ignore[index]
    return document


def checked_update(update: Document | Pipeline) -> Document | list[Document]:
    """A document without operators would be taken for a replacement."""
    if not isinstance(update, Mapping):
        return list(update)
    if not str(next(iter(update), "")).startswith("$"):
        raise InvalidError("an update needs operators, such as $set; to replace a document, use replace_one")
    return update


def checked_replacement(replacement: Document) -> Document:
    if not isinstance(replacement, Mapping) or str(next(iter(replacement), "")).startswith("$"):
        raise InvalidError("a replacement is a document without operators; for those, use update_one")
    return replacement


class Writes:
    """Writes to one collection. pymongo's `InsertOne` and its kin add themselves through the `add_` methods."""

    def __init__(self, commands: Commands, collection: str, options: dict[str, Any]) -> None:
        """Takes the options of the whole call out of `options`."""
        self._native, self._codec = commands.native, commands.codec
        shared = fields_of({name: options.pop(name) for name in OF_THE_CALL if name in options})
        self._target = (commands.database, collection, encode(shared, self._codec) if shared else None)
        self._writes: list[tuple[str, Document]] = []

    def add_insert(self, document: Any) -> None:
        self._writes.append(("insert", with_id(document)))

    def add_update(self, filter: Document, update: Any, multi: bool, upsert: bool | None, **options: Any) -> None:
        write = {"q": filter, "u": checked_update(update), "multi": multi, "upsert": bool(upsert)}
        self._writes.append(("update", write | fields_of(options)))

    def add_replace(self, filter: Document, replacement: Document, upsert: bool | None, **options: Any) -> None:
        write = {"q": filter, "u": checked_replacement(replacement), "upsert": bool(upsert)}
        self._writes.append(("update", write | fields_of(options)))

    def add_delete(self, filter: Document, limit: int, **options: Any) -> None:
        self._writes.append(("delete", {"q": filter, "limit": limit} | fields_of(options)))

    def run_one(self) -> dict[str, Any]:
        """The counts, in the form of pymongo's `raw_result`."""
        [(kind, write)] = self._writes
        count, modified, upserted, _ = self._native.write_one(self._target, (kind, encode(write, self._codec)))
        if kind != "update":
            return {"n": count}
        raw = {"n": count, "nModified": modified, "updatedExisting": count > 0 and not upserted}
        return raw | {"upserted": bson.decode(upserted, self._codec)["_id"]} if upserted else raw

    def _batches(self) -> Iterator[list[tuple[str, bytes]]]:
        batch: list[tuple[str, bytes]] = []
        size = 0
        for kind, write in self._writes:
            if len(batch) == BATCH_WRITES or size >= BATCH_BYTES:
                yield batch
                batch, size = [], 0
            encoded = encode(write, self._codec)
            batch.append((kind, encoded))
            size += len(encoded)
        yield batch

    def run_all(self, ordered: bool) -> dict[str, Any]:
        """The totals, in the form of pymongo's `bulk_api_result`."""
        if not self._writes:
            raise InvalidError("there is nothing to write")
        total: dict[str, Any] = dict.fromkeys([*COUNTS.values(), "nModified", "nUpserted"], 0)
        total |= {"upserted": [], "writeErrors": [], "writeConcernErrors": []}
        first = 0
        # All are encoded first, so that a value which BSON lacks stops the call before it has written.
        for batch in list(self._batches()):
            outcomes = self._native.write_many(self._target, batch, ordered)
            for index, (count, modified, upserted, error) in enumerate(outcomes, first):
                kind, write = self._writes[index]
                total["nUpserted" if upserted else COUNTS[kind]] += count
                total["nModified"] += modified
                if upserted:
                    total["upserted"].append({"index": index, **bson.decode(upserted, self._codec)})
                if error:
                    total["writeErrors"].append({"index": index, **bson.decode(error, self._codec), "op": write})
            if ordered and total["writeErrors"]:
                break
            first += len(batch)
        if failed := total["writeErrors"]:
            more = f" (and {len(failed) - 1} more)" if failed[1:] else ""
            message = f"write {failed[0]['index']} failed{more}: {failed[0]['errmsg']}"
            raise BulkWriteError(message, total)
        return total
