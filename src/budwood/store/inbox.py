"""Changes, their questions and the answers given. They are a record of events, so `undo` leaves them be."""

import sqlite3
from collections.abc import Iterable
from typing import Literal, NamedTuple

from budwood.core.settings import ASIDES, Plan, Reason
from budwood.store.failures import DamagedError
from budwood.store.history import IS_ERASED, now

ChangeStatus = Literal["open", "settled", "dismissed"]
QuestionStatus = Literal["open", "skipped", "answered", "refused", "learned"]
PICTURED_CHANGES = 50
REASON = "coalesce(CASE WHEN json_valid(plan) THEN json_extract(plan, '$.reason') END, 'change')"
IS_ASIDE = f"{REASON} IN {ASIDES}"


class Asked(NamedTuple):
    id: int
    change: int
    digest: str
    frame: int
    source: str
    suggestion: str
    status: QuestionStatus
    label: str | None

    @property
    def corrected(self) -> bool:
        """Whether it has an answer, and that is not the suggestion."""
        return self.label not in (None, self.suggestion)


class Alarm(NamedTuple):
    id: int
    time: str
    camera: str
    status: ChangeStatus
    has_before: bool
    reason: Reason


class Inbox:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    def open_change(self, version: int, camera: str, before: bytes | None, plan: Plan) -> int:
        sql = "INSERT INTO changes (version, time, camera, before, status, plan) VALUES (?, ?, ?, ?, 'open', ?)"
        change = self._run(sql, (version, now(), camera, before, plan.to_json())).lastrowid or 0
        if before:
            pictured = "SELECT id FROM changes WHERE before IS NOT NULL ORDER BY id DESC LIMIT -1 OFFSET ?"
            self._run(f"UPDATE changes SET before = NULL WHERE id IN ({pictured})", (PICTURED_CHANGES,))
        return change

    def changes(self, status: ChangeStatus, camera: str | None = None, *, aside: bool | None = None) -> list[int]:
        """Oldest first. An aside is a few questions that follow no alarm."""
        match = f"status = :status AND camera = coalesce(:camera, camera) AND (:aside IS NULL OR ({IS_ASIDE}) = :aside)"
        values = {"status": status, "camera": camera, "aside": aside}
        return [row[0] for row in self._run(f"SELECT id FROM changes WHERE {match} ORDER BY id", values)]

    def latest_changes(self) -> list[Alarm]:
        """The alarms, newest first."""
        columns = f"id, time, camera, status, before IS NOT NULL, {REASON}"
        sql = f"SELECT {columns} FROM changes WHERE NOT {IS_ASIDE} ORDER BY id DESC LIMIT ?"
        return [Alarm(*row) for row in self._run(sql, (PICTURED_CHANGES,))]

    def picture_before(self, change: int) -> bytes | None:
        row = self._run("SELECT before FROM changes WHERE id = ?", (change,)).fetchone()
        return row[0] if row else None

    def version_of(self, change: int) -> int:
        """The version to judge its answers against: the one that raised it, or the next that has not been erased."""
        sql = f"SELECT number FROM versions WHERE number >= ? AND NOT {IS_ERASED} ORDER BY number LIMIT 1"
        return int(self._run(sql, (self.raised_by(change),)).fetchone()[0])

    def raised_by(self, change: int) -> int:
        return int(self._run("SELECT version FROM changes WHERE id = ?", (change,)).fetchone()[0])

    def plan_of(self, change: int) -> Plan:
        try:
            return Plan.from_json(self._run("SELECT plan FROM changes WHERE id = ?", (change,)).fetchone()[0])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DamagedError(f"The record of change {change}") from error

    def replace_plan(self, change: int, plan: Plan) -> None:
        self._run("UPDATE changes SET plan = ? WHERE id = ?", (plan.to_json(), change))

    def split_off_waiting(self, change: int, version: int) -> None:
        """Give its open questions and unlearned answers, if it has any, to a new change that this version raised."""
        if waiting := self.questions(change=change, status="open") + self.unlearned(change=change):
            sql = "INSERT INTO changes SELECT NULL, ?, time, camera, before, 'open', plan FROM changes WHERE id = ?"
            new = self._run(sql, (version, change)).lastrowid
            self._run("UPDATE glimpses SET change = ? WHERE change = ?", (new, change))
            for asked in waiting:
                self._run("UPDATE questions SET change = ? WHERE id = ?", (new, asked.id))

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
        tests = " AND ".join(f"{column} = :{column}" for column in equal) or "TRUE"
        return [Asked(*row) for row in self._run(f"SELECT * FROM questions WHERE {tests} ORDER BY id", equal)]

    def asked_for(self, reason: Reason, *, answered: bool = False, latest: int = -1) -> list[Asked]:
        """Newest first."""
        match = f"{REASON} = ? AND (label IS NOT NULL OR NOT ?)"
        sql = f"SELECT questions.* FROM questions JOIN changes ON change = changes.id WHERE {match}"
        return [
            Asked(*row) for row in self._run(f"{sql} ORDER BY questions.id DESC LIMIT ?", (reason, answered, latest))
        ]

    def unlearned(self, **equal: str | int) -> list[Asked]:
        """Answers that are in no version yet."""
        return self.questions(status="refused", **equal) + self.questions(status="answered", **equal)

    def rename_class(self, name: str, to: str) -> None:
        self._run("UPDATE questions SET suggestion = ? WHERE suggestion = ? AND status = 'open'", (to, name))
        self._run("UPDATE questions SET label = ? WHERE label = ? AND status != 'learned'", (to, name))

    def mark_question(self, question: int, status: QuestionStatus, label: str | None) -> None:
        self._run("UPDATE questions SET status = ?, label = ? WHERE id = ?", (status, label, question))
