"""Exit codes. 1 and 3 are answers about faces, so nothing that goes wrong may end in them."""

import io
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import typer

from mien.cli.output import complain
from mien.errors import MienError

DECISIONS = {"same": 0, "different": 1, "unsure": 3}
ERROR = 2
INTERRUPTED = 130
PIPE_CLOSED = 141
TERMINATED = 143


@contextmanager
def exit_codes() -> Iterator[None]:
    """Wrap the whole command line."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot show must not end the run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except (SystemExit, Exception, KeyboardInterrupt) as stop:
        sys.exit(_code_for(stop))


@contextmanager
def orderly_stop() -> Iterator[None]:
    """SIGTERM unwinds the command as an exception does, so that its temporary files are removed.

    SIGHUP is passed on as SIGTERM, so a command that handles SIGTERM itself handles both.
    """

    def on_signal(number: int, _frame: object) -> None:
        # A closing terminal and `timeout` both signal twice, and the second must not cut the cleaning short.
        signal.signal(number, signal.SIG_IGN)
        if number == signal.SIGTERM:
            sys.exit(TERMINATED)
        signal.raise_signal(signal.SIGTERM)

    numbers = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    # A signal that the caller has dealt with, as `nohup` does, is left as it is.
    in_main_thread = threading.current_thread() is threading.main_thread()
    taken = [number for number in numbers if in_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, on_signal)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _code_for(stop: BaseException) -> str | int | None:
    # Typer and Rich turn a closed pipe and an ended input into exit 1.
    cause = stop.__context__ if isinstance(stop, SystemExit) else stop
    if isinstance(cause, BrokenPipeError):
        _discard_output()
        return PIPE_CLOSED
    if isinstance(stop, SystemExit):
        return ERROR if isinstance(cause, typer.Abort) else stop.code
    if isinstance(stop, KeyboardInterrupt):
        return INTERRUPTED
    with suppress(OSError):
        if isinstance(stop, MienError):
            complain(stop)
        elif isinstance(stop, MemoryError):
            complain("out of memory")
        elif isinstance(stop, OSError):
            complain(stop)
            _discard_output()
        else:
            traceback.print_exception(stop)
            complain("this is a fault in mien; please report it with the lines above")
    return ERROR


def _discard_output() -> None:
    """Python flushes once more as it ends, and would fail once more."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
