"""Words and progress bars for whoever is waiting, on standard error."""

import multiprocessing
import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")
LOG_EVERY = 20  # seconds between lines, where there is no terminal to redraw


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield the items, showing how many are done and the time left."""
    if total == 0:
        return
    if sys.stderr.isatty() and multiprocessing.current_process().name == "MainProcess":
        import rich.markup
        import rich.progress

        description = rich.markup.escape(description)
        yield from rich.progress.track(items, description, total, console=_console(), transient=True)
        return
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - last > LOG_EVERY and done < total:
            last = now
            left = timedelta(seconds=round((now - start) / done * (total - done)))
            say(f"{description}: {done} of {total}, {left} left")


@cache
def _console() -> Any:
    """One for all bars, so that they can nest."""
    import rich.console

    return rich.console.Console(stderr=True)
