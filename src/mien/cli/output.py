"""Data goes to stdout; progress and messages go to stderr. Users' text is never read as markup."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any


def emit(record: dict[str, Any]) -> None:
    """One line of JSON Lines."""
    print(json.dumps(record), flush=True)


def say(message: str) -> None:
    print(message, file=sys.stderr)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    grid = Table(*(Column(heading, overflow="fold") for heading in headings), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        grid.add_row(*map(str, row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1000).print(grid)
