"""Putting a stream's questions, and learning the answers of an oracle."""

import contextlib
from collections.abc import Generator, Iterator, Sequence

from budwood.core.errors import BusyError, InputError, ModelError
from budwood.core.settings import Plan, Reason
from budwood.core.values import Event, Oracle, Question
from budwood.experts import DEFAULT_METHOD
from budwood.learning.answers import as_question, learn_answers, open_aside, record_answers
from budwood.routing.panel import Verdict
from budwood.store.database import Session
from budwood.stream.allowance import Allowance
from budwood.stream.episode import Episode, Glimpse, save_glimpses
from budwood.stream.mirror import Mirror

MOST_OPEN = 3  # questions for one reason, of those that follow no alarm


class Asker:
    def __init__(self, mirror: Mirror, oracle: Oracle | None, per_hour: int | None) -> None:
        self._mirror, self._oracle, self._allowance = mirror, oracle, Allowance(per_hour)

    def resume(self, frame: int) -> Iterator[Event]:
        """Learn the answers that an earlier run left, and put its open questions again."""
        yield from self._learn(frame, None)
        with self._mirror.store.reading() as session:
            questions = [as_question(session, asked) for asked in session.inbox.questions(status="open")]
        if questions:
            yield from self._put(questions, frame, None)

    def ask_if_due(self, frame: int, *, last: bool = False) -> Iterator[Event]:
        for episode in [episode for episode in self._mirror.episodes if episode.due]:
            if not (most := self._allowance.room(episode.round)):
                continue
            if not last and self._mirror.must_wait():
                return
            yield from self._round(frame, episode, episode.pick(self._mirror.panel, self._mirror.seer.encoder, most))

    def wanting_at_once(self, verdict: Verdict, *, video: bool) -> Episode | None:
        """Where things stay in view or come in runs, a round would be answered when they had gone.

        So if answers come at once, the change that this frame belongs to asks about doubtful frames as they come.
        """
        episode = self._mirror.episode_of(verdict.expert) if self._oracle else None
        if episode is None or episode.plan.method not in (None, DEFAULT_METHOD):
            return None
        episode.prompt = video or episode.in_runs
        return episode if episode.prompt and episode.wants_at_once(verdict) and self._allowance.room(1) else None

    def ask_at_once(self, frame: int, episode: Episode, glimpse: Glimpse, suggestion: str) -> Iterator[Event]:
        episode.admit(glimpse)
        yield from self._round(frame, episode, [(glimpse, suggestion)])

    def ask_aside(
        self, frame: int, glimpse: Glimpse, verdict: Verdict, reason: Reason
    ) -> Generator[Event, None, int | None]:
        """One question that follows no alarm, if there is room for it. The result is its number."""
        mirror, asked = self._mirror, None
        waiting = list(mirror.open.values()).count(reason)
        if waiting >= MOST_OPEN or any(e.due for e in mirror.episodes) or not self._allowance.room(1):
            return None
        with optional():
            if not mirror.must_wait():
                with mirror.writing() as session:
                    plan = Plan(reason=reason, expert=verdict.expert)
                    change = open_aside(session, mirror.panel.version, mirror.camera, plan)
                    question = self._ask(session, change, glimpse, verdict.label)
                asked = question
        if asked is None:
            return None
        mirror.refresh()
        yield from self._put([asked], frame, asked.change)
        return asked.id

    def was_corrected(self, question: int) -> bool | None:
        """Whether its answer differs from its suggestion; None while that cannot be told."""
        if question not in self._mirror.open:
            with contextlib.suppress(BusyError), self._mirror.store.reading(patience=0) as session:
                return any(asked.corrected for asked in session.inbox.questions(id=question))
        return None

    def _round(self, frame: int, episode: Episode, picks: Sequence[tuple[Glimpse, str]]) -> Iterator[Event]:
        with self._mirror.writing() as session:
            # Until answers give the change an expert, its first frames are all that is kept of it.
            if episode.expert or not episode.asked:
                save_glimpses(session, episode.id, list(episode.buffer)[-episode.unsaved :])
            questions = [self._ask(session, episode.id, *pick) for pick in picks]
        episode.unsaved, episode.last_round, episode.first_taps = 0, episode.seen, None
        self._mirror.refresh()
        if questions:
            yield from self._put(questions, frame, episode.id)

    def _ask(self, session: Session, change: int, glimpse: Glimpse, suggestion: str) -> Question:
        session.pictures.put(glimpse.kept.digest, glimpse.taps, glimpse.kept.data)
        self._allowance.spend(1)
        return as_question(
            session, session.inbox.ask(change, glimpse.kept.digest, glimpse.frame, glimpse.source, suggestion)
        )

    def _put(self, questions: list[Question], frame: int, change: int | None) -> Iterator[Event]:
        for question in questions:
            yield Event("question", frame, question=question)
        if self._oracle is None:
            return
        labels = list(self._oracle(questions))
        if len(labels) != len(questions):
            raise InputError(
                f"The oracle gave {len(labels)} answers to {len(questions)} questions; give None to skip one."
            )
        answers = {question.id: label for question, label in zip(questions, labels, strict=True)}
        if change is None:  # an earlier run's questions stay open if this oracle cannot answer them
            answers = {number: label for number, label in answers.items() if label is not None}
        record_answers(self._mirror.store, answers)
        yield from self._learn(frame, change)

    def _learn(self, frame: int, change: int | None) -> Iterator[Event]:
        results = learn_answers(self._mirror.store, self._mirror.loader, change)
        self._mirror.refresh()
        for learned in results:
            yield Event("learned", frame, learned=learned)


def optional() -> contextlib.suppress:
    """For a question that follows no alarm: a full or read-only disk is no reason to stop a familiar stream."""
    return contextlib.suppress(ModelError)
