"""Data goes to stdout; progress and messages go to stderr. Users' text is never read as markup."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class PlainFormatter(logging.Formatter):
    """A log's messages, which quote names and paths, as `plain` text."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record))


def emit(record: Mapping[str, Any]) -> None:
    """One line of JSON Lines."""
    print(json.dumps(record), flush=True)


def report(as_json: bool, record: Mapping[str, Any], text: str) -> None:
    """A result, as a line of JSON or of text."""
    print(json.dumps(record) if as_json else _plain_lines(text), flush=True)


def say(message: str) -> None:
    print(_plain_lines(message), file=sys.stderr)


def complain(problem: object) -> None:
    """One line about something that went wrong."""
    say(plain(f"mien: {problem}"))


def count(number: int, one: str, many: str | None = None) -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns. Rich's own tables take longer over a row than the engine takes over a picture."""
    lines = [[plain(str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        )
    sys.stdout.flush()


def _plain_lines(text: str) -> str:
    return "\n".join(map(plain, text.split("\n")))


def plain(text: str) -> str:
    """Spell out what a terminal would act on, since a file's name may hold anything."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
