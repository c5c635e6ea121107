"""From the data that a user names to the protocols that run on it."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from mien.errors import MienError
from mien.evaluation.datasets import People, read_aliases, read_cfp, read_fddb, read_groups, read_pairs
from mien.evaluation.detection import detection
from mien.evaluation.false_matches import between_poor_faces, by_group
from mien.evaluation.findings import Findings, Section
from mien.evaluation.identification import drawn_pairs, identification
from mien.evaluation.subjects import Subjects
from mien.evaluation.verification import verification

Protocol = Callable[[Subjects], Iterable[Section]]


def pair_list(table: Path, images: Path | None, sides: Sequence[int], filmed: Sequence[int]) -> list[Protocol]:
    return [partial(verification, title="Pairs", pairs=read_pairs(table, images), sides=sides, filmed=filmed)]


def cfp(folder: Path) -> list[Protocol]:
    splits = {"FF": "CFP frontal-frontal", "FP": "CFP frontal-profile"}
    return [partial(verification, title=title, pairs=read_cfp(folder, split)) for split, title in splits.items()]


def fddb(folder: Path) -> list[Protocol]:
    faces = read_fddb(folder)
    return [lambda subjects: detection(subjects.engine, faces, subjects.min_score)]


def groups(table: Path, columns: Sequence[str]) -> list[Protocol]:
    members = read_groups(table, columns)
    if not any(path.exists() for paths in members.values() for path in paths):
        raise MienError(f"{table}: none of its pictures is there; their paths start from the table's folder")
    return [lambda subjects: [by_group(subjects, members)]]


def pairs_of(people: People, sides: Sequence[int], filmed: Sequence[int]) -> list[Protocol]:
    pairs = drawn_pairs(people)
    return [partial(verification, title="Drawn pairs", pairs=pairs, sides=sides, filmed=filmed)] if pairs else []


def galleries(people: People, sizes: Sequence[int], alias_list: Path | None, poor: bool) -> list[Protocol]:
    if any(size > len(people) for size in sizes):
        raise MienError(f"a gallery of {max(sizes):,} cannot be drawn from {len(people):,} people")
    aliases = read_aliases(alias_list, people) if alias_list else []
    protocols: list[Protocol] = [partial(identification, people=people, sizes=sizes, aliases=aliases)]
    if poor:
        repeats = {name for names in aliases for name in names[1:]}
        firsts = [paths[0] for name, paths in people.items() if name not in repeats]
        protocols.append(lambda subjects: [between_poor_faces(subjects, firsts)])
    return protocols


def evaluate(subjects: Subjects, protocols: Iterable[Protocol]) -> Findings:
    pack = subjects.engine.pack
    hashes = {role: pack.files[role].sha256 for role in ("detector", "encoder") if role in pack.files}
    return Findings(pack.name, hashes, [section for protocol in protocols for section in protocol(subjects)])
