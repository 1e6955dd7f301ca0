"""The model's one file: opening it, its format version, and transactions."""

import hashlib
import json
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path

from budwood.core.errors import BusyError, ModelError
from budwood.store.erasing import Eraser
from budwood.store.examples import Examples
from budwood.store.failures import DamagedError, explained
from budwood.store.history import History, now
from budwood.store.inbox import Inbox
from budwood.store.parts import Parts
from budwood.store.pictures import Pictures

FILE = "model.sqlite"
SETTINGS_FILE = "budwood.toml"  # `serve` looks for it in the model's folder
SCHEMA = Path(__file__).with_name("schema.sql")
FORMAT = 1
APPLICATION_ID = 0x42554457  # "BUDW"
PATIENCE = 600.0  # seconds to wait for another writer
PRAGMAS = (
    "foreign_keys = ON",
    "synchronous = EXTRA",  # a commit outlives a power cut
    "fullfsync = ON",  # on macOS too, whose plain sync stops at the drive's cache
    "cache_spill = 5000",  # pages; readers are shut out only beyond these. A multiple of 256 would be read as OFF
    "secure_delete = ON",  # what is deleted is overwritten
    "trusted_schema = OFF",  # these two are SQLite's advice for a file from elsewhere, such as one to merge
    "cell_size_check = ON",
)
COARSEST_CLOCK = 3.0  # seconds; FAT keeps a file's time to two
Stamp = tuple[int, ...]
SEALED = "Encoder checksum "  # starts the summary of version 0, which no log shows; earlier releases wrote none


def _write_schema(connection: sqlite3.Connection) -> None:
    statement = ""
    for line in SCHEMA.read_text().splitlines(keepends=True):
        statement += line  # `executescript` would end the transaction
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT}")


def empty_model(file: Path | str = ":memory:") -> sqlite3.Connection:
    """The tables alone, in a new file that nothing else uses."""
    connection = sqlite3.connect(file, isolation_level=None)
    with connection:
        connection.execute("BEGIN")
        _write_schema(connection)
    return connection


def _seal(spec: str, graph: bytes) -> str:
    return f"{SEALED}{zlib.crc32(graph, zlib.crc32(spec.encode())):08x}"


class Session:
    """One connection, with a view of each group of tables."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.history = History(connection)
        self.examples = Examples(connection)
        self.parts = Parts(connection)
        self.pictures = Pictures(connection)
        self.inbox = Inbox(connection)
        self.eraser = Eraser(connection)

    def encoder(self) -> tuple[str, bytes]:
        """The spec and graph that this model was made with."""
        try:
            spec, graph = self.connection.execute("SELECT spec, graph FROM encoder").fetchone()
            if not self.seal().startswith(SEALED) or self.was_made_with(spec, graph):
                json.loads(spec)["name"]
                return spec, graph
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
        raise DamagedError("The stored encoder")

    def was_made_with(self, spec: str, graph: bytes) -> bool:
        return self.seal() == _seal(spec, graph)

    def seal(self) -> str:
        """It changes with the encoder, and is quicker to read."""
        return str(self.connection.execute("SELECT max(summary) FROM versions WHERE number = 0").fetchone()[0])

    def replace_encoder(self, spec: str, graph: bytes) -> None:
        """Stored taps and experts hold for one graph alone, so there must be none, or all must be made again."""
        self.connection.execute("DELETE FROM encoder")
        self.connection.execute("INSERT INTO encoder VALUES (?, ?)", (spec, graph))
        self.connection.execute("UPDATE versions SET summary = ? WHERE number = 0", (_seal(spec, graph),))

    def used(self) -> int:
        """Bytes of the file that hold something. SQLite fills the rest before the file grows."""
        return (self.pragma("page_count") - self.pragma("freelist_count")) * self.pragma("page_size")

    def pragma(self, name: str) -> int:
        return int(self.connection.execute(f"PRAGMA {name}").fetchone()[0])

    @contextmanager
    def reading(self) -> Iterator["Session"]:
        """See one version throughout."""
        with self.connection:
            self.connection.execute("BEGIN")
            yield self

    @contextmanager
    def writing(self) -> Iterator["Session"]:
        """Change all or nothing, as the only writer."""
        with self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            yield self

    @contextmanager
    def leaving_traces(self) -> Iterator[None]:
        """Free pages without overwriting them, which would write each twice more. `Store.compact` clears them."""
        self.connection.execute("PRAGMA secure_delete = FAST")
        yield
        self.connection.execute("PRAGMA secure_delete = ON")

    @contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Within `writing`: try changes out, and then take them all back."""
        self.connection.execute("SAVEPOINT rehearsal")
        yield
        self.connection.execute("ROLLBACK TO rehearsal")
        self.connection.execute("RELEASE rehearsal")  # else SQLite goes on keeping a second journal for it


_innermost: ContextVar[tuple[Path, Session] | None] = ContextVar("session", default=None)


class Store:
    """A model folder. Each use has a connection of its own, so threads and processes may share it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.file = folder, folder / FILE
        self.journal = folder / f"{FILE}-journal"  # SQLite's, during a write and after one that was cut short

    def exists(self) -> bool:
        """Whether there is a model here. A missing or empty folder could become one; anything else is an error."""
        if self.file.is_file() and self.file.stat().st_size:
            with self.session() as session:
                application, version = session.pragma("application_id"), session.pragma("user_version")
            if application == APPLICATION_ID and version > FORMAT:
                raise ModelError(
                    f"{self.folder} was saved by a newer budwood (format {version}; this one reads up to "
                    f"{FORMAT}). Upgrade budwood to open it."
                )
            if application == APPLICATION_ID:
                return True
            if self.file.stat().st_size:  # unless opening it took back a first write that was cut short
                raise DamagedError(f"{self.folder} is not a budwood model, or its {FILE}")
        if self.folder.is_dir():
            harmless = (FILE, self.journal.name, SETTINGS_FILE, "lost+found")
            if all(name.startswith(".") or name in harmless for name in os.listdir(self.folder)):
                return False
        elif not self.folder.exists():
            return False
        raise ModelError(f"{self.folder} is not a budwood model. A model is a folder that `budwood teach` made.")

    def stamp(self) -> Stamp | None:
        """Something that any later write changes. There is none so soon after a write that the next could share it."""
        try:
            facts = self.file.stat()
        except OSError:
            return None
        settled = time.time() - max(facts.st_mtime, facts.st_ctime) > COARSEST_CLOCK
        return (facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns) if settled else None

    def create(self, spec: str, graph: bytes) -> None:
        """Make an empty model, unless another process just has."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.file.touch()
        with self.session() as session, session.writing():
            run = session.connection.execute
            if session.pragma("application_id") == APPLICATION_ID:
                return
            _write_schema(session.connection)
            run("INSERT INTO versions VALUES (0, -1, ?, 'create', '')", (now(),))
            session.replace_encoder(spec, graph)

    def remove_if_unused(self, *, folder_too: bool) -> None:
        """Take away a model that was never taught."""
        with self.session() as session, session.writing():
            if session.history.head() > 0:
                return
        self.file.unlink()
        if folder_too and not os.listdir(self.folder):
            self.folder.rmdir()

    @contextmanager
    def session(self, patience: float = PATIENCE) -> Iterator[Session]:
        try:
            address = f"{self.file.absolute().as_uri()}?mode=rw"  # read-only where the file is
            with closing(sqlite3.connect(address, patience, isolation_level=None, uri=True)) as connection:
                try:
                    for pragma in PRAGMAS:
                        connection.execute(f"PRAGMA {pragma}")
                except UnicodeDecodeError as error:  # SQLite's complaint quotes the damage
                    raise DamagedError(str(self.file), "its list of tables cannot be read") from error
                token = _innermost.set((self.file, session := Session(connection)))
                try:
                    yield session
                finally:
                    _innermost.reset(token)
        except sqlite3.Error as error:
            raise explained(error, self.file) from error

    @contextmanager
    def any_session(self) -> Iterator[Session]:
        """This thread's, if it has one: a second could wait for ever on the first one's lock."""
        if (innermost := _innermost.get()) and innermost[0] == self.file:
            yield innermost[1]
        else:
            with self.reading() as session:
                yield session

    def compact(self) -> None:
        """Write the file afresh, which leaves nothing of deleted rows. Rows may be renumbered, but keep their order."""
        with self.session() as session:
            session.connection.execute("VACUUM")

    def snapshot(self) -> bytes:
        """A model file that answers as this one does now, without its examples and its past."""
        with self.reading() as session, closing(empty_model()) as copy:
            copy.execute("INSERT INTO encoder VALUES (?, ?)", session.encoder())
            copy.execute("INSERT INTO versions VALUES (?, -1, '', 'create', '')", (session.history.serving(),))
            parts = Parts(copy)
            for part in session.parts.at(session.history.serving()).values():
                for digest in part.blobs.values():
                    blob = session.connection.execute("SELECT * FROM blobs WHERE digest = ?", (digest,))
                    copy.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", blob)
                parts.set(part)
            return copy.serialize()

    def fingerprint(self, version: int) -> str:
        """Equal for versions that give equal answers."""
        with self.reading() as session:
            (spec, graph), parts = session.encoder(), session.parts.at(version)
        return hashlib.sha256(repr((spec, parts)).encode() + graph).hexdigest()

    def busy(self) -> bool:
        """Whether a writer would have to wait."""
        try:
            with self.session(patience=0) as session, session.writing():
                return False
        except BusyError:
            return True

    def is_being_written(self) -> bool:
        """The same, for a file that may be too damaged to open."""
        try:
            return self.busy()
        except DamagedError:
            return self.journal.exists()

    @contextmanager
    def reading(self, patience: float = PATIENCE) -> Iterator[Session]:
        with self.session(patience) as session, session.reading():
            yield session

    @contextmanager
    def writing(self) -> Iterator[Session]:
        with self.session() as session, session.writing():
            yield session
