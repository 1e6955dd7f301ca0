"""Requests with one picture each, answered by a thread a core. In a long queue, a few are judged together."""

import asyncio
import contextlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from budwood.core.pipeline import BATCH, cores
from budwood.core.values import Prediction, Unreadable
from budwood.images.frames import Frame, weight
from budwood.model import Model

Answer = Future[Prediction | Unreadable]


class Singles:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._waiting: deque[tuple[Frame, Answer]] = deque()
        self._threads = cores()
        self._pool = ThreadPoolExecutor(self._threads, thread_name_prefix="budwood-upload")

    async def predict(self, frame: Frame) -> Prediction | Unreadable:
        self._waiting.append((frame, answer := Answer()))
        self._pool.submit(self._answer_some)
        return await asyncio.wrap_future(answer)

    def _answer_some(self) -> None:
        frames, answers = list[Frame](), list[Answer]()
        with contextlib.suppress(IndexError):  # none is left
            # Each thread is left its next request, or it would idle while the clients turn round.
            while not frames or (len(self._waiting) > self._threads and sum(map(weight, frames)) < BATCH):
                frame, answer = self._waiting.popleft()
                if answer.set_running_or_notify_cancel():
                    frames.append(frame)
                    answers.append(answer)
        try:
            results = self._model.predict_here(frames) if frames else []
        except Exception as error:
            for answer in answers:
                answer.set_exception(error)
        else:
            for answer, result in zip(answers, results, strict=True):
                answer.set_result(result)
