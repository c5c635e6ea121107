"""The command line: parse, call, format. Each command is the module of its name."""

import importlib
import logging
import sys

import typer

from mien.cli.exits import exit_codes, orderly_stop
from mien.cli.output import PlainFormatter

COMMANDS = (
    "demo",
    "verify",
    "enroll",
    "identify",
    "people",
    "forget",
    "normalize",
    "watch",
    "cluster",
    "serve",
    "train",
    "evaluate",
    "calibrate",
    "models",
)


def build_app(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    """A module gives either `command`, a function, or `app`, a group of subcommands."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def mien() -> None:
        """Verify and recognise faces from one photo a person."""

    for name in names:
        module = importlib.import_module(f"mien.cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name)
        else:
            app.command(name)(module.command)
    return app


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Loading only the command asked for keeps start-up short.
    names = tuple(name for name in COMMANDS if name in arguments[:1]) or COMMANDS
    if logging.lastResort:
        logging.lastResort.setFormatter(PlainFormatter())
    with exit_codes(), orderly_stop():
        build_app(names)(arguments, prog_name="mien")
