"""`mien cluster`: who is in these photos?"""

import os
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
from mien.store.locations import data_folder, is_url

GROUPS_LISTED = 30


@with_groups
def command(
    folder: Annotated[Path, typer.Argument(help="A folder of photos, with any subfolders. It is only read.")],
    sheet: Annotated[
        Path | None, typer.Option(help="Where to write the contact sheet; by the cache if not given.")
    ] = None,
    enroll: Annotated[int | None, typer.Option(help="Enrol the group that was last shown with this number.")] = None,
    name: Annotated[str | None, typer.Option(help="The name to enrol that group under.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Enrol the group even if it does not fit the name.")] = False,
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
    engine = Engine(models, threads, policy)
    if enroll is not None and name is not None:
        with Gallery(gallery, engine) as people:
            faces = enroll_group(folder, enroll, name, people, force=force, cache=cache)
        record = {"group": enroll, "name": faces[0].name, "faces": len(faces)}
        report(as_json, record, f"Enrolled group {enroll} as {faces[0].name}, with {count(len(faces), 'face')}")
        return
    if _has_no_gallery_yet(gallery):
        library = cluster(folder, engine=engine, cache=cache)
    else:
        with Gallery(gallery, engine, create=False) as people:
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
    elif library.people:
        _list_groups(library)
    given = {"--gallery": gallery, "--models": models, "--cache": cache}
    pasted = [word for option, value in given.items() if value for word in (option, _from_anywhere(str(value)))]
    # The sheet that nobody asked for holds no names, since `mien forget` cannot reach it.
    path = sheet or library.cache.with_suffix(".html")
    write_sheet(library, path, names=bool(sheet), options=pasted)
    say(
        f"{count(len(library.people), 'person', 'people')} in {count(library.photos, 'photo')} "
        f"({library.read:,} new or changed); {count(len(library.singles), 'face')} seen once; "
        f"{count(len(library.ungrouped), 'face')} too poor to group\nContact sheet: {path}\nCache: {library.cache}"
    )


def _has_no_gallery_yet(location: str | None) -> bool:
    """Grouping comes before the first enrolment, so the user's usual gallery need not exist. Any other must."""
    usual = os.environ.get("MIEN_GALLERY") or str(data_folder() / "gallery.db")
    return location in (None, usual) and not is_url(usual) and not Path(usual).expanduser().exists()


def _from_anywhere(value: str) -> str:
    """An option's value for a command that is pasted elsewhere. A URL may hold a password, and is left out."""
    return "URL" if is_url(value) else str(Path(value).absolute()) if Path(value).exists() else value


def _list_groups(library: Library) -> None:
    listed = library.people[:GROUPS_LISTED]
    rows = [(each.number, each.name or "", len(each.faces), each.faces[0].path) for each in listed]
    table(("group", "name", "photos", "most typical"), rows)
    if more := len(library.people) - len(listed):
        say(f"and {count(more, 'smaller group')}, which --json lists")
