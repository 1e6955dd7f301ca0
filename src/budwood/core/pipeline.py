"""Use of the cores: an ordered, bounded, threaded map, and a limit on BLAS."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
BATCH = 8


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep linear algebra on the calling thread; also a decorator.

    BLAS threads spin while they wait for each other, so beside a busy encoder they make fitting
    several times slower. One thread also gives the same bits on any number of cores.
    """
    import scipy.linalg  # noqa: F401  # its BLAS must be loaded before it can be limited
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, user_api="blas"):
        yield


def overlapped(work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """`map(work, items)` on all cores, with a few items read ahead.

    >>> list(overlapped(abs, [-1, 2, -3]))
    [1, 2, 3]
    """
    return batched(lambda batch: list(map(work, batch)), items, lambda _: BATCH)


def batched(
    work: Callable[[list[Item]], Sequence[Result]], items: Iterable[Item], weigh: Callable[[Item], int]
) -> Generator[Result, None, None]:
    """The same, where `work` takes a list of items whose weights, each from 1 to `BATCH`, sum to `BATCH` at most.

    Work of several steps is quicker when each step does a few items in a row, since the processor's
    caches stay warm. A batch holds only what was already waiting, and `items` is read on a thread of
    its own, so a live source that is waiting for its next frame never holds back a result.
    """
    workers = cores() + 1  # one more, to fill the gaps while another waits for the interpreter
    pool = ThreadPoolExecutor(workers, thread_name_prefix="budwood")
    room = threading.Semaphore(2 * workers)  # batches
    results: queue.SimpleQueue[Future[Sequence[Result]] | BaseException | None] = queue.SimpleQueue()
    stopped, filling = threading.Event(), threading.Lock()

    def start(batch: list[Item]) -> Sequence[Result]:
        with filling:
            taken = batch.copy()
            batch.clear()
        return work(taken)

    def feed() -> None:
        latest: list[Item] = []  # the newest batch, which is emptied when work on it starts
        try:
            load = 0
            for item in items:
                load += (weight := weigh(item))
                with filling:
                    if joins := bool(latest) and load <= BATCH:
                        latest.append(item)
                if not joins:
                    room.acquire()
                    latest, load = [item], weight
                    results.put(pool.submit(start, latest))
                if stopped.is_set():
                    break
            results.put(None)
        except BaseException as error:
            results.put(error)

    threading.Thread(target=feed, name="budwood-feed", daemon=True).start()
    try:
        while (result := results.get()) is not None:
            if isinstance(result, BaseException):
                raise result
            values = result.result()
            room.release()
            yield from values
    finally:
        stopped.set()
        room.release()
        pool.shutdown(cancel_futures=True)
