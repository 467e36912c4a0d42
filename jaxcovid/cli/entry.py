"""Running a command, and turning each way that it can end into a sentence and an exit status."""

import io
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial

from ..errors import JaxcovidError, UsageError
from .parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    from . import commands

    return exit_status(partial(getattr(commands, args.command), args), resumes=args.command == "train")


def exit_status(job: Callable[[], int | None], *, resumes: bool) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may lack the letters of a class's name.
    try:
        status = job() or 0
        sys.stdout.flush()
        return status
    except JaxcovidError as error:
        return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        return _fail("The machine ran out of memory: free some, and run the same command again.", 1)
    except BrokenPipeError:  # The reader has all it wants.
        _flush_or_drop_output()
        return 1
    except OSError as error:
        _flush_or_drop_output()
        place = f" at {error.filename}" if error.filename else ""
        return _fail(f"{error.strerror or error}{place}: mend that, and run the same command again.", 1)
    except KeyboardInterrupt:
        return _fail("Stopped." + " The same command goes on from here." * resumes, 130)


def _flush_or_drop_output() -> None:
    """Python would complain at exit of what it cannot write."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str, status: int) -> int:
    print(f"jaxcovid: {message}", file=sys.stderr)
    return status
