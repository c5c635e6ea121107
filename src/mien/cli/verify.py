"""`mien verify`: are these the same person?"""

from collections.abc import Iterator
from typing import Annotated

import typer

from mien.cli import exits, options
from mien.cli.groups import with_groups
from mien.cli.output import report
from mien.engine import Engine
from mien.errors import AmbiguousFaceError, MienError
from mien.gallery import Gallery
from mien.matching.decisions import Policy
from mien.records import Record, comparison_record
from mien.results import Face, Verdict

WORDS = {
    "same": "same person",
    "different": "different people",
    "unsure": "unsure",
}


@with_groups
def command(
    photo: Annotated[str, typer.Argument(metavar="A", help="A photo.")],
    other: Annotated[str | None, typer.Argument(metavar="B", help="The photo to compare it with.")] = None,
    name: Annotated[str | None, typer.Option("--name", help="Compare with this enrolled person instead.")] = None,
    face: options.FaceIndex = None,
    other_face: Annotated[int | None, typer.Option("--other-face", min=0, help="As --face, for B.")] = None,
    *,
    policy: Annotated[Policy, options.policy("false_match_rate", "threshold", "max_distance", "head")],
    gallery: options.GalleryLocation = None,
    models: options.Models = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Compare two photos, or a photo and a name. Exit 0: same, 1: different, 2: error, 3: unsure."""
    if (other is None) == (name is None):
        raise MienError("give two photos, or one photo and --name")
    engine = Engine(models, threads, policy)
    first = _face_of(engine, photo, face, "--face")
    faces = [(photo, first, "--face")]
    if other is not None:
        second = _face_of(engine, other, other_face, "--other-face")
        verdict: Verdict = engine.verify(first, second)
        faces.append((other, second, "--other-face"))
    else:
        assert name is not None
        with Gallery(gallery, engine, create=False) as people:
            verdict = people.verify(name, first)
    record: Record = dict(comparison_record(verdict, first, name if name is not None else second))
    for side, (file, *_) in zip("ab", faces, strict=False):
        record[side] = {"file": file, **record[side]}
    remarks = [remark for each in faces for remark in _remarks(*each, verdict)]
    report(as_json, record, "; ".join([in_words(verdict), *remarks]))
    raise typer.Exit(exits.DECISIONS[verdict.decision])


def in_words(verdict: Verdict) -> str:
    figures = f"similarity {verdict.similarity:.3f}, threshold {verdict.threshold:.3f}, distance {verdict.distance:.3f}"
    return f"{WORDS[verdict.decision]} ({figures})"


def _remarks(photo: str, face: Face, option: str, verdict: Verdict) -> Iterator[str]:
    if face.others:
        place = f"({face.box[0]:.0f}, {face.box[1]:.0f})"
        yield f"{photo} has {face.others + 1} faces: this is face {face.index} at {place} ({option} N takes another)"
    if face.flaws and verdict.decision == "unsure":
        yield f"the face in {photo} is {' and '.join(face.flaws)}"


def _face_of(engine: Engine, photo: str, index: int | None, option: str) -> Face:
    try:
        return engine.main_face(photo, index)
    except AmbiguousFaceError as error:
        raise AmbiguousFaceError(f"{error} ({option} N)") from error
