"""Progress bars on standard error, off unless asked for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")
_bars: ContextVar["Progress | None"] = ContextVar("bars", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Draw progress bars for the calls made inside this `with` block.

    Example:
        >>> with ff.show_progress():
        ...     front = ff.train(X, y, sensitive_features=sex)
    """
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    quiet = not (console.is_terminal or console.is_jupyter)
    with Progress(console=console, transient=True, redirect_stdout=False, disable=quiet) as bars:
        token = _bars.set(bars)
        try:
            yield
        finally:
            _bars.reset(token)


def track(steps: Sequence[T], description: str) -> Iterator[T]:
    """Yield the steps, and advance a bar after each if bars are shown."""
    bars = _bars.get()
    if bars is None:
        yield from steps
        return
    task = bars.add_task(description, total=len(steps))
    try:
        for step in steps:
            yield step
            bars.advance(task)
    finally:
        bars.remove_task(task)
