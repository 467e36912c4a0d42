"""Progress on standard error: bars on a terminal, and a line now and then in a log."""

import sys
import time
from typing import Self

import rich.progress
from rich.console import Console

from ..progress import Progress

_SECONDS_BETWEEN_LINES = 20


class Terminal(Progress):
    def __init__(self) -> None:
        # Labels and paths are the user's text, never markup.
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._bars = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.stop()

    def say(self, text: str) -> None:
        self._console.print(text.encode(errors="backslashreplace").decode(), end="\n\n")

    def update(self, task: str, done: int, total: int) -> None:
        if task not in self._tasks:
            self._tasks[task] = self._bars.add_task(task)
        self._bars.update(self._tasks[task], completed=done, total=total, visible=done < total)
        if self._bars.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            print(f"{task}: {done:,} of {total:,}", file=sys.stderr, flush=True)
