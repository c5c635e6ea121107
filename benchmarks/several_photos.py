"""Whether a person's templates name more than their best single face does. Writes results/several-photos.json.

python benchmarks/several_photos.py LFW/images CFP

Both ways go through the search that a gallery uses, with default settings. For the best single face, each stored face
is searched as a person of its own. The same galleries measure `verify --name`, and how often enrolment would refuse a
face as plainly not the person whose name it is given.
"""

import argparse
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import numpy as np
from footage import write_result

import mien
from mien.evaluation.datasets import read_aliases, read_people
from mien.evaluation.metrics import share_of
from mien.evaluation.subjects import Subjects
from mien.matching.search import search, verify_person
from mien.matching.templates import templates_of
from mien.results import Encodings

DRAWS = 5
MOST_SHOWN = 6
VERIFIED_STRANGERS = 1000
CLAIMS_TRIED = 4


def outcomes(matcher, enrolled, probes):
    """`enrolled` has each person's faces, and `probes` is (person, face) pairs."""
    stored = {name: [face for face in faces if matcher.can_enrol(face)] for name, faces in enrolled.items()}
    stored = {name: faces for name, faces in stored.items() if faces}
    factor = matcher.lookalike_factor(Encodings.of([faces[0] for faces in stored.values()]), len(stored))
    ways = {
        "templates": {(name,): templates_of(Encodings.of(faces)) for name, faces in stored.items()},
        "best face": {(name, face): templates_of(face.encodings) for name, faces in stored.items() for face in faces},
    }
    queries, known = Encodings.of([face for _, face in probes]), np.array([name in enrolled for name, _ in probes])
    for way, people in ways.items():
        answers = search(matcher, queries, people, lookalike_factor=factor)
        named = np.array([answer.person is not None for answer in answers])
        right = np.array([(a.person or [None])[0] == name for a, (name, _) in zip(answers, probes, strict=True)])
        yield f"{way}: named", right[known]
        yield f"{way}: misnamed", (named & ~right)[known]
        yield f"{way}: strangers named", named[~known]
    people = ways["templates"]
    strangers = queries.take(np.random.default_rng(0).permutation(np.flatnonzero(~known))[:VERIFIED_STRANGERS])
    accepted = np.zeros((len(strangers.qualities), len(people)), bool)
    # Each stranger claims every name. Only the closest few can pass, so only those are tried.
    for row, answer in enumerate(search(matcher, strangers, people, top=CLAIMS_TRIED)):
        for place, (name, _) in enumerate(answer.candidates):
            accepted[row, place] = verify_person(matcher, strangers.take([row]), people[name]).decision == "same"
    yield "verify by name: strangers accepted", accepted.ravel()
    own = [matcher.is_plainly_another(face.encodings, people[name,]) for name, face in probes if (name,) in people]
    yield "enrolment: own faces refused", np.array(own)
    pairs = zip(range(len(accepted)), cycle(people.values()))
    yield (
        "enrolment: strangers refused",
        np.array([matcher.is_plainly_another(strangers.take([n]), p) for n, p in pairs]),
    )


def measure(matcher, albums, size, photos, shown=None):
    """Enrol `size` of the people who have more than `photos` faces. Everyone shows a few that were not enrolled.

    With `shown`, people show those faces instead.
    """
    found = defaultdict(list)
    for draw in range(DRAWS):
        random = np.random.default_rng(draw)
        shuffled = {name: list(random.permutation(faces)) for name, faces in albums.items()}
        chosen = random.permutation([name for name, faces in albums.items() if len(faces) > photos])[:size].tolist()
        enrolled = {name: shuffled[name][:photos] for name in chosen}
        unseen = shown or shuffled | {name: shuffled[name][photos:] for name in chosen}
        probes = [(name, face) for name, faces in unseen.items() for face in faces[:MOST_SHOWN]]
        for label, values in outcomes(matcher, enrolled, probes):
            found[label].append(values)
    # One person's faces are not independent trials.
    trials = dict.fromkeys(["named", "misnamed", "own faces refused"], len(chosen))
    trials |= dict.fromkeys(["strangers named", "strangers refused"], len(albums) - len(chosen))
    shares = {key: share_of(np.concatenate(parts), trials.get(key.split(": ")[1])) for key, parts in found.items()}
    return {"enrolled": len(chosen)} | {key: [share.value, share.low, share.high] for key, share in shares.items()}


def faces_of(subjects, people):
    """Pictures in which no face is found are left out."""
    subjects.of([path for paths in people.values() for path in paths])
    return {name: [face for face in subjects.of(paths) if face] for name, paths in people.items()}


def figures(subjects, lfw, cfp):
    matcher, people = subjects.engine.matcher, read_people(lfw)
    repeats = {name for _, *more in read_aliases(Path(__file__).with_name("lfw-aliases.csv"), people) for name in more}
    albums = faces_of(subjects, {name: paths for name, paths in people.items() if name not in repeats})
    found = {f"LFW, {photos} a person": measure(matcher, albums, 400, photos) for photos in (2, 4)}
    folders = sorted((cfp / "Data" / "Images").iterdir())
    frontal, profile = (
        faces_of(subjects, {each.name: sorted(each.glob(f"{view}/*")) for each in folders})
        for view in ("frontal", "profile")
    )
    for photos in (1, 2, 4, 8):
        found[f"CFP, {photos} a person, frontal probes"] = measure(matcher, frontal, 250, photos)
        found[f"CFP, {photos} a person, profile probes"] = measure(matcher, frontal, 250, photos, profile)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("lfw", type=Path)
    parser.add_argument("cfp", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results/several-photos.json"))
    options = parser.parse_args()
    engine = mien.Engine()
    write_result(options.out, engine, figures(Subjects(engine, print), options.lfw, options.cfp))


if __name__ == "__main__":
    main()
