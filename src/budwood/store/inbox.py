"""Changes, their questions and the answers given. They are a record of events, so `undo` leaves them be."""

import sqlite3
from collections.abc import Iterable
from typing import Literal, NamedTuple

from budwood.core.settings import Plan
from budwood.store.history import now

ChangeStatus = Literal["open", "settled", "dismissed"]
QuestionStatus = Literal["open", "skipped", "answered", "learned"]


class Asked(NamedTuple):
    id: int
    change: int
    digest: str
    frame: int
    source: str
    suggestion: str
    status: QuestionStatus
    label: str | None


class Inbox:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def open_change(self, version: int, status: ChangeStatus, plan: Plan) -> int:
        sql = "INSERT INTO changes (version, time, status, plan) VALUES (?, ?, ?, ?) RETURNING id"
        return int(self._run(sql, (version, now(), status, plan.to_json())).fetchall()[0][0])

    def changes(self, status: ChangeStatus) -> list[int]:
        """Oldest first."""
        return [row[0] for row in self._run("SELECT id FROM changes WHERE status = ? ORDER BY id", (status,))]

    def version_of(self, change: int) -> int:
        return int(self._run("SELECT version FROM changes WHERE id = ?", (change,)).fetchone()[0])

    def plan_of(self, change: int) -> Plan:
        return Plan.from_json(self._run("SELECT plan FROM changes WHERE id = ?", (change,)).fetchone()[0])

    def mark_change(self, change: int, status: ChangeStatus) -> None:
        self._run("UPDATE changes SET status = ? WHERE id = ?", (status, change))

    def add_glimpses(self, change: int, digests: Iterable[str]) -> None:
        for digest in digests:
            self._run("INSERT OR IGNORE INTO glimpses VALUES (?, ?)", (change, digest))

    def glimpses(self, change: int) -> list[str]:
        return [row[0] for row in self._run("SELECT digest FROM glimpses WHERE change = ? ORDER BY rowid", (change,))]

    def take_glimpses(self, change: int) -> list[str]:
        digests = self.glimpses(change)
        self._run("DELETE FROM glimpses WHERE change = ?", (change,))
        return digests

    def ask(self, change: int, digest: str, frame: int, source: str, suggestion: str) -> Asked:
        sql = "INSERT INTO questions VALUES (NULL, ?, ?, ?, ?, ?, 'open', NULL) RETURNING *"
        return Asked(*self._run(sql, (change, digest, frame, source, suggestion)).fetchall()[0])

    def questions(self, **equal: str | int) -> list[Asked]:
        """Those with these field values, oldest first."""
        tests = " AND ".join(f"{column} = :{column}" for column in equal)
        return [Asked(*row) for row in self._run(f"SELECT * FROM questions WHERE {tests} ORDER BY id", equal)]

    def mark_question(self, question: int, status: QuestionStatus, label: str | None) -> None:
        self._run("UPDATE questions SET status = ?, label = ? WHERE id = ?", (status, label, question))
