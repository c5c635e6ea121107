"""`mien people import-compreface`: enrol the people of a running CompreFace."""

from collections import Counter
from contextlib import closing
from dataclasses import asdict
from typing import Annotated

import typer

from mien.cli import exits, options
from mien.cli.output import complain, count, emit, say
from mien.engine import Engine
from mien.errors import MienError
from mien.gallery import Enrolment, Gallery


def command(
    url: Annotated[str, typer.Argument(help="Its address, such as http://nas:8000.")],
    key: Annotated[str, typer.Option("--key", envvar="COMPREFACE_API_KEY", help="Its recognition service's key.")],
    force: Annotated[bool, typer.Option("--force", help="Enrol a face even if it matches another name.")] = False,
    gallery: options.GalleryLocation = None,
    models: options.Models = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Enrol the people of a running CompreFace, from the pictures that it keeps."""
    from mien.server.compreface.importing import CompreFace, import_people

    source = CompreFace(url, key)
    tally: Counter[str] = Counter()

    def tell(result: Enrolment | MienError) -> None:
        if isinstance(result, MienError):
            complain(result)
        tally["refused" if isinstance(result, MienError) else "new" if result.new else "known"] += 1
        if as_json:
            emit({"error": str(result)} if isinstance(result, MienError) else asdict(result))

    with closing(source), Gallery(gallery, Engine(models, threads)) as people:
        import_people(source, people, tell, force=force)
    say(f"Enrolled {count(tally['new'], 'picture')}; {tally['known']:,} already there; {tally['refused']:,} refused")
    if tally["refused"]:
        raise typer.Exit(exits.ERROR)
