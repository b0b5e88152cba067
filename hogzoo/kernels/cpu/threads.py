"""Work that releases the interpreter's lock, made on other threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


def ahead(make: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """``map``, which makes up to ``threads`` results while the caller works on an earlier one."""
    with ThreadPoolExecutor(threads, "hogzoo-ahead") as pool:
        coming: deque[Future[U]] = deque()
        for item in items:
            coming.append(pool.submit(make, item))
            if len(coming) > threads:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
