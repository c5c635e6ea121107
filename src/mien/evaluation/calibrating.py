"""From faces to a calibrated pack: what can be fitted with the people at hand, and what to tell the user."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mien.arrays import Floats, Pixels
from mien.calibration.circles import MOST_COMPARED, fit_circle
from mien.calibration.fitting import fit, head_line, lowest_rate, people_needed, tightened
from mien.calibration.model import Calibration, load_calibration
from mien.calibration.strangers import Faces
from mien.engine import Engine
from mien.errors import MienError
from mien.evaluation.degrading import shrunk, spoiled, surrounded
from mien.evaluation.subjects import Subjects
from mien.matching.decisions import Policy
from mien.matching.heads import heads_of, load_head
from mien.packs.manifest import Pack
from mien.packs.roles import POPULATION
from mien.packs.writing import NewFile, check_free, draft_pack, files_of, new_file, write_pack
from mien.progress import with_progress
from mien.results import Encodings

FEWEST_PEOPLE = 5
FEWEST_IN_A_CIRCLE = 100
MOST_FACES = 9000
LARGEST_POPULATION = 50_000
MOST_OF_A_PERSON = 10
UNCLEAR_SIDE = 16
"""A crop of this side holds a face about 12 px wide, and more sharply than a camera would."""
BLANK_SIDE = 4
CHUNK = 256

Encode = Callable[[Pixels], Encodings]


def calibrate(
    subjects: Subjects,
    labelled: Sequence[tuple[Hashable, Path]],
    folder: Path,
    source: str,
    population: Sequence[Path] = (),
    circles: Sequence[Sequence[Path]] = (),
) -> tuple[Pack, list[str]]:
    """A copy of the engine's pack, calibrated on these pictures for the engine's false-match rate.

    `population` is pictures of other people, whom the encoder may have trained on, to find the kinds of face in.
    Each of `circles` is pictures of people who resemble one another.
    """
    check_free(folder)
    pack, rate = subjects.engine.pack, subjects.engine.matcher.policy.false_match_rate
    labelled = [labelled[row] for row in _chosen_rows([person for person, _ in labelled])]
    _require_people(pack, len({person for person, _ in labelled}), rate)
    found = subjects.crops([path for _, path in labelled])
    people = [person for (person, _), crop in zip(labelled, found, strict=True) if crop is not None]
    _require_people(pack, len(set(people)), rate)
    crops = np.stack([crop for crop in found if crop is not None])
    population = population[:: len(population) // LARGEST_POPULATION + 1]
    others = [crop for crop in subjects.crops(population) if crop is not None]
    files = files_of(pack)
    alike = [[crop for crop in subjects.crops(paths[:MOST_COMPARED]) if crop is not None] for paths in circles]
    if any(len(members) < FEWEST_IN_A_CIRCLE for members in alike):
        raise MienError(f"a circle of look-alikes takes the faces of {FEWEST_IN_A_CIRCLE} people or more")
    pack, notes = write_calibrated_pack(
        folder, pack.description, files, crops, people, pack, rate, source, others, alike
    )
    if missed := len(found) - len(people):
        notes.insert(0, f"{missed:,} of {len(found):,} pictures gave no face.")
    return pack, notes


def write_calibrated_pack(
    folder: Path,
    description: str,
    files: Mapping[str, NewFile],
    crops: Pixels,
    people: Iterable[Hashable] | None = None,
    parent: Pack | None = None,
    rate: float = Policy.false_match_rate,
    source: str = "faces that the encoder did not train on",
    others: Sequence[Pixels] = (),
    circles: Sequence[Sequence[Pixels]] = (),
) -> tuple[Pack, list[str]]:
    """`write_pack`, with a calibration of the encoder and heads in `files`. Also returns notes for the user.

    `crops` are aligned faces that the encoder did not train on, and `people` says whose each is; without it, each
    counts as another person. `parent` is a pack with the same embedding space, whose calibration stands in where the
    people are too few to measure `rate`. `others` are crops for `fit`'s population, and `circles` for look-alikes.
    """
    check_free(folder)
    files = {role: new for role, new in files.items() if role != POPULATION}
    labels = list(range(len(crops)) if people is None else people)
    rows = _chosen_rows(labels)
    with draft_pack(files) as draft:
        calibration, notes = _calibration(
            draft, crops[rows], [labels[row] for row in rows], parent, rate, others, circles
        )
    entry, population = calibration.stored() if calibration else ({}, None)
    if population is not None:
        files[POPULATION] = new_file(
            "population.npy",
            population,
            kind="kinds of face",
            licence=files["encoder"].spec.licence,
            training_data=source,
        )
        if parent and POPULATION in parent.files and parent.spec(POPULATION).sha256 == files[POPULATION].spec.sha256:
            files |= files_of(parent, POPULATION)
    return write_pack(folder, description, files, entry), notes


def shortage(people: int, rate: float) -> str:
    reach = f"down to {_one_in(lowest_rate(people))}" if people >= FEWEST_PEOPLE else "no useful rate"
    return (
        f"{people:,} {'person' if people == 1 else 'people'} can measure {reach}; "
        f"a false-match rate of {_one_in(rate)} takes about {people_needed(rate):,} people, with one picture each"
    )


def _calibration(
    pack: Pack,
    crops: Pixels,
    labels: list[Hashable],
    parent: Pack | None,
    rate: float,
    others: Sequence[Pixels],
    circles: Sequence[Sequence[Pixels]],
) -> tuple[Calibration | None, list[str]]:
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    count = len(numbers)
    inherited = load_calibration(parent) if parent else None
    if count < FEWEST_PEOPLE:
        outcome = "The earlier calibration is kept unchecked" if inherited else "The pack is left uncalibrated"
        return inherited and replace(inherited, heads={}), [f"{outcome}: {shortage(count, rate)}."]

    encode = Engine(pack).encode
    faces = _faces(encode, crops, np.array([numbers[label] for label in labels]))
    needed = people_needed(min(rate, Policy.false_match_rate))
    if count >= needed:
        population = _faces(encode, others, np.arange(len(others))) if len(others) > count else None
        bars = _quality_bars(encode, crops, faces.originals.qualities)
        calibration = fit(faces, *bars, cautious=False, population=population)
        everyone = (population or faces).originals.embeddings
        # Members are treated as everyone was, or the circle would be one of black margins.
        filled = partial(surrounded, random=np.random.default_rng(0))
        rows = [fit_circle(_encoded(encode, members, filled).embeddings, everyone) for members in circles]
        kept = inherited.circles if inherited else None
        calibration = replace(calibration, circles=np.array(rows) if rows else kept)
        notes = [f"Fitted on {len(crops):,} faces of {count:,} people; the rarest rates come from the tail's shape."]
    elif inherited:
        calibration = tightened(inherited, faces)
        rise = max(calibration.stretch / inherited.stretch) - 1
        change = f"with its thresholds raised by up to {rise:.0%}" if rise >= 0.005 else "and holds on these faces"
        notes = [f"The earlier calibration is kept, {change}. A refit takes {needed:,} people."]
    else:
        calibration = fit(faces, *_quality_bars(encode, crops, faces.originals.qualities), cautious=True)
        notes = [f"Fitted cautiously, by quality alone. A full fit takes {needed:,} people."]
    if len(others) and not needed <= count < len(others):
        notes.append("The population is not used: it serves a full refit only, and must outnumber the people.")
    if circles and count < needed:
        notes.append("The circles are not used: they serve a full refit only.")
    if count < people_needed(rate):
        notes.append(f"{shortage(count, rate)}.")
    heads = {str(kind): head_line(load_head(pack, kind).pair_logits, calibration, faces) for kind in heads_of(pack)}
    return replace(calibration, heads=heads), notes


def _quality_bars(encode: Encode, crops: Pixels, qualities: Floats) -> tuple[float, float]:
    """(clear, blank): the qualities that 9 in 10 faces fall below once shrunk to `UNCLEAR_SIDE` and `BLANK_SIDE`."""
    random = np.random.default_rng(0)
    sample = np.stack([surrounded(crop, random) for crop in crops[:: len(crops) // 1000 + 1]])
    clear, blank = (
        float(np.quantile(_encoded(encode, sample, partial(shrunk, side=side)).qualities, 0.9)) + 1e-3
        for side in (UNCLEAR_SIDE, BLANK_SIDE)
    )
    if clear > np.median(qualities):
        # These faces are all tiny, or this encoder's quality does not fall with size. Refuse only the odd one out.
        return max(0, float(np.quantile(qualities, 0.01)) - 0.05), 0
    return clear, min(blank, clear)


def _faces(encode: Encode, crops: Pixels | Sequence[Pixels], people: np.ndarray) -> Faces:
    random = np.random.default_rng(0)
    good, poor = (_encoded(encode, crops, partial(change, random=random)) for change in (surrounded, spoiled))
    return Faces(good, poor, people)


def _encoded(encode: Encode, crops: Pixels | Sequence[Pixels], change: Callable[[Pixels], Pixels]) -> Encodings:
    starts = with_progress(range(0, len(crops), CHUNK), "Encoding faces to calibrate on")
    parts = [encode(np.stack([change(crop) for crop in crops[start : start + CHUNK]])) for start in starts]
    return Encodings.joined(parts)


def _chosen_rows(people: Sequence[Hashable]) -> list[int]:
    """Everyone's first picture, then everyone's second, and so on, for as many as a fit has use for."""
    seen: Counter[Hashable] = Counter()
    turns: list[tuple[int, int, int]] = []
    for row in np.random.default_rng(0).permutation(len(people)).tolist():
        seen[people[row]] += 1
        if seen[people[row]] <= MOST_OF_A_PERSON:
            turns.append((seen[people[row]], len(turns), row))
    return sorted(row for *_, row in sorted(turns)[:MOST_FACES])


def _require_people(pack: Pack, count: int, rate: float) -> None:
    """A pack that has no calibration to fall back on is only given one that the data supports."""
    if count < FEWEST_PEOPLE or (not pack.calibration and count < people_needed(rate)):
        advice = "add people" if count < FEWEST_PEOPLE else "add people, or ask for a higher --false-match-rate"
        raise MienError(f"too few people to calibrate on: {shortage(count, rate)}; {advice}")


def _one_in(rate: float) -> str:
    return f"1 in {1 / rate:,.0f}"
