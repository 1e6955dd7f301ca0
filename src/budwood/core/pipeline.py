"""Use of the cores: an ordered, bounded, threaded map, and a limit on BLAS."""

import os
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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
    """`map(work, items)` with one item a core in progress and a few more read ahead.

    `items` is read on a thread of its own, so a live source that is waiting for its next frame
    never holds back a finished result.

    >>> list(overlapped(abs, [-1, 2, -3]))
    [1, 2, 3]
    """
    workers = cores()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="budwood")
    room = threading.Semaphore(4 * workers)
    results: queue.SimpleQueue[Future[Result] | BaseException | None] = queue.SimpleQueue()
    stopped = threading.Event()

    def feed() -> None:
        try:
            for item in items:
                results.put(pool.submit(work, item))
                room.acquire()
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
            value = result.result()
            room.release()
            yield value
    finally:
        stopped.set()
        room.release()
        pool.shutdown(cancel_futures=True)
