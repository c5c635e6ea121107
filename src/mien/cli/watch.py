"""`mien watch`: who comes past a camera?"""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import typer

from mien.cli import exits, options
from mien.cli.groups import with_groups
from mien.cli.output import count, report, say
from mien.engine import Engine
from mien.gallery import Gallery
from mien.matching.decisions import Policy
from mien.records import caption
from mien.video.sinks.reporting import Reporter
from mien.video.visits import Visit
from mien.video.watching import GAP, watch


@with_groups
def command(
    source: Annotated[
        str,
        typer.Argument(envvar="MIEN_SOURCE", help="A video file, an rtsp:// or http:// address, or 0 for a webcam."),
    ],
    csv: Annotated[Path | None, typer.Option(help="Add a row for each visit to this attendance sheet.")] = None,
    webhook: Annotated[str | None, typer.Option(envvar="MIEN_WEBHOOK", help="POST each visit to this URL.")] = None,
    crops: Annotated[Path | None, typer.Option(help="Save each visit's best face in this folder.")] = None,
    normalize: Annotated[bool, typer.Option("--normalize", help="Save the normalised face beside the crop.")] = False,
    annotate: Annotated[Path | None, typer.Option(help="Write a new video with boxes and names.")] = None,
    early: Annotated[
        bool, typer.Option("--early", help="Report known people once recognised, without waiting until they leave.")
    ] = False,
    gap: Annotated[float, typer.Option(help="Seconds out of sight that end a visit.")] = GAP,
    label: Annotated[str | None, typer.Option(help="What events call the source.")] = None,
    *,
    policy: Annotated[Policy, options.policy("stranger_rate", "threshold")],
    gallery: options.GalleryLocation = None,
    models: options.Models = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Follow faces in a video, stream or webcam, and report each visit once."""
    engine = Engine(models, threads, policy)
    seen, unprintable = 0, None
    with (
        Gallery(gallery, engine, create=False) as people,
        closing(Reporter(engine, sheet=csv, crops=crops, normalize=normalize, webhook=webhook)) as reporter,
        _stop_on_signal() as stop,
        closing(watch(source, people, gap=gap, early=early, annotate=annotate, label=label, stop=stop)) as visits,
    ):
        if not people.totals().faces:
            say(f"nobody is enrolled in {people.location}, so no visit will have a name")
        for visit in visits:
            seen += 1
            record = reporter.report(visit)
            try:
                report(as_json, record, _line(visit))
            except OSError as error:
                # The terminal or the pipe has gone, but the other outputs still get the open visits.
                unprintable = error
                stop.set()
    if unprintable:
        raise unprintable
    say(count(seen, "visit"))
    if reporter.failures or stop.is_set():
        raise typer.Exit(exits.ERROR if reporter.failures else exits.INTERRUPTED)


@contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM (which a SIGHUP becomes) lets the open visits finish. A second acts as usual."""
    stop = threading.Event()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        stop.set()
        restore()

    for number in usual:
        signal.signal(number, on_signal)
    try:
        yield stop
    finally:
        restore()


def _line(visit: Visit) -> str:
    start = f"{visit.started_at:%Y-%m-%d %H:%M:%S}" if visit.started_at else timedelta(seconds=int(visit.start))
    score = f"  (similarity {visit.similarity:.2f}, needed {visit.threshold:.2f})" if visit.name else ""
    return f"{start}  {visit.end - visit.start:6.1f} s  {caption(visit)}{score}"
