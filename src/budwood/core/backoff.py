"""How long to wait before trying again."""

from collections.abc import Iterator

LONGEST_WAIT = 15  # seconds


def waits() -> Iterator[float]:
    """Seconds to wait after each failure in a row.

    >>> [wait for wait, _ in zip(waits(), range(7))]
    [0.5, 1.0, 2.0, 4.0, 8.0, 15, 15]
    """
    wait = 0.5
    while True:
        yield wait
        wait = min(2 * wait, LONGEST_WAIT)
