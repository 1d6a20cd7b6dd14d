"""Words and progress bars for whoever is waiting, on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TypeVar

T = TypeVar("T")
LOG_EVERY = 20  # seconds between lines, where there is no terminal to redraw


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Yield the items, showing how many are done and the time left."""
    if sys.stderr.isatty():
        import rich.console
        import rich.markup
        import rich.progress

        console = rich.console.Console(stderr=True)
        yield from rich.progress.track(items, rich.markup.escape(description), total, console=console)
        return
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if (now := time.monotonic()) - last > LOG_EVERY and done < total:
            last = now
            left = timedelta(seconds=round((now - start) / done * (total - done)))
            say(f"{description}: {done} of {total}, {left} left")
