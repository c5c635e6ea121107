"""`mien cluster`: who is in these photos?"""

from pathlib import Path
from typing import Annotated

import typer

from mien.cli import options
from mien.cli.groups import with_groups
from mien.cli.output import complain, count, emit, report, say, table
from mien.engine import Engine
from mien.errors import MienError
from mien.gallery import Gallery
from mien.library.enrolling import enroll_group
from mien.library.grouping import cluster
from mien.library.groups import Library, group_record
from mien.library.sheet import check_sheet_path, write_sheet
from mien.matching.decisions import Policy

GROUPS_LISTED = 30


@with_groups
def command(
    folder: Annotated[Path, typer.Argument(help="A folder of photos, with any subfolders. It is only read.")],
    sheet: Annotated[
        Path | None, typer.Option(help="Where to write the contact sheet; by the cache if not given.")
    ] = None,
    enroll: Annotated[int | None, typer.Option(help="Enrol the group that was last shown with this number.")] = None,
    name: Annotated[str | None, typer.Option(help="The name to enrol that group under.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Enrol the group even if it matches another name.")] = False,
    cache: Annotated[
        Path | None, typer.Option(help="The library's cache file; in your cache folder by default.")
    ] = None,
    *,
    policy: Annotated[Policy, options.policy("false_match_rate", "stranger_rate", "threshold")],
    gallery: options.GalleryLocation = None,
    models: options.Models = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Group a photo library by person, or enrol one of its groups."""
    if (enroll is None) != (name is None):
        raise MienError("to enrol a group, give both --enroll NUMBER and --name NAME")
    if sheet:
        check_sheet_path(sheet)
    with Gallery(gallery, Engine(models, threads, policy)) as people:
        if enroll is not None and name is not None:
            faces = enroll_group(folder, enroll, name, people, force=force, cache=cache)
            record = {"group": enroll, "name": faces[0].name, "faces": len(faces)}
            report(as_json, record, f"Enrolled group {enroll} as {faces[0].name}, with {count(len(faces), 'face')}")
            return
        library = cluster(folder, people, cache=cache)

    for error in library.errors:
        complain(error)
    if len(library.errors) == library.photos:
        raise MienError(f"{folder}: none of its pictures could be read")
    if as_json:
        for group in library.groups:
            emit(group_record(group))
        if library.ungrouped:
            emit(group_record(library.ungrouped))
    elif library.groups:
        _list_groups(library)
    sheet = sheet or library.cache.with_suffix(".html")
    write_sheet(library, sheet)
    say(
        f"{count(len(library.groups), 'group')} in {count(library.photos, 'photo')} ({library.read:,} new or changed); "
        f"{count(len(library.ungrouped), 'face')} too poor to group\nContact sheet: {sheet}\nCache: {library.cache}"
    )


def _list_groups(library: Library) -> None:
    listed = library.groups[:GROUPS_LISTED]
    rows = [(each.number, each.name or "", len(each.faces), each.faces[0].path) for each in listed]
    table(("group", "name", "photos", "most typical"), rows)
    if more := len(library.groups) - len(listed):
        say(f"and {count(more, 'smaller group')}, which --json lists")
