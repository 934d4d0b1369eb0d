"""Signs of life during a long wait, where somebody is there to see them."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

lazy from tqdm import tqdm

PATIENCE = 2.0
_shown = threading.Lock()


def is_watched() -> bool:
    """Whether errors go to a terminal or a notebook."""
    return os.isatty(2) or "JPY_PARENT_PID" in os.environ


def counted[Item](items: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    """With a bar, once they have taken long."""
    if total < 2 or not is_watched():
        return items
    found: Iterable[Item] = tqdm(items, desc=label, total=total, delay=PATIENCE, leave=False)
    return found


def _tick(label: str, done: threading.Event) -> None:
    start = time.perf_counter()
    if done.wait(PATIENCE):
        return
    with tqdm(bar_format="{desc}", leave=False) as line:
        while not done.is_set():
            line.set_description_str(f"{label}: {time.perf_counter() - start:.0f} s")
            done.wait(0.5)


@contextmanager
def waiting(label: str) -> Iterator[None]:
    """Show the seconds that a step of unknown length has taken. Only the outermost step does."""
    if not (is_watched() and _shown.acquire(blocking=False)):
        yield
        return
    done = threading.Event()
    ticker = threading.Thread(target=_tick, args=(label, done), daemon=True)
    try:
        ticker.start()
        yield
    finally:
        done.set()
        _shown.release()
        ticker.join()
