"""Events against visits, and names, on Intel's sample videos (github.com/intel-iot-devkit/sample-videos, CC BY 4.0).

python benchmarks/video_visits.py CLIPS
"""

import argparse
import tempfile
from pathlib import Path

import av
import numpy as np
from footage import write_result

import mien

PEOPLE = {
    "classroom.gif": 4,
    "face-demographics-walking-and-pause.gif": 3,
    "face-demographics-walking.gif": 2,
    "head-pose-face-detection-female-and-male.gif": 2,
    "head-pose-face-detection-female.gif": 1,
    "head-pose-face-detection-male.gif": 1,
}
"""Model-labelled. Each person is in view throughout, as is the one signer in each .mkv clip."""
FROM_BEHIND = "one-by-one-person-detection.mp4"
"""Six people in turn stand with their backs to the camera. A profile shows now and then, so no count is right."""
SIGNERS = (
    ("again", "brother", "help", "no", "student", "yes"),
    ("bird", "milk", "please", "sorry", "thanks"),
    ("book", "learn", "school", "walk"),
    ("eat", "night", "sister"),
    ("hungry", "want"),
)
"""Model-labelled: the .mkv clips of each of five people. Their faces are sharp."""


def naming(clips: Path, gallery: mien.Gallery) -> dict:
    """Each signer is enrolled from the first frame of one clip, and watched in the others."""
    for first, *_ in SIGNERS:
        with av.open(str(clips / f"{first}.mkv")) as clip:
            gallery.enroll(first, next(clip.decode(video=0)).to_image())
    cast = [(first, clips / f"{other}.mkv") for first, *others in SIGNERS for other in others]
    visits = [(name, visit) for name, clip in cast for visit in mien.watch(clip, gallery)]

    def margin(name: str, face: mien.Face) -> float:
        scores = {first: gallery.verify(first, face).similarity for first, *_ in SIGNERS}
        return scores.pop(name) - max(scores.values())

    best, fused = np.array([[margin(name, visit.face), margin(name, visit.fused)] for name, visit in visits]).T
    return {
        "visits": len(visits),
        "named_rightly": sum(visit.name == name for name, visit in visits),
        "mean_margin_over_the_next_person": {"best_frame": round(best.mean(), 3), "fused": round(fused.mean(), 3)},
        "fused_has_the_wider_margin": int((fused > best).sum()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--out", type=Path, default=Path("results/video-visits.json"))
    options = parser.parse_args()
    engine = mien.Engine()
    people = PEOPLE | {path.name: 1 for path in sorted(options.clips.glob("*.mkv"))}
    with tempfile.TemporaryDirectory() as work, mien.Gallery(Path(work) / "gallery.db", engine) as gallery:
        events = {name: len(list(mien.watch(options.clips / name, gallery))) for name in people}
        glimpses = [f"{visit.start:.1f}-{visit.end:.1f}" for visit in mien.watch(options.clips / FROM_BEHIND, gallery)]
        signers = naming(options.clips, gallery)
    figures = {
        "clips": len(people),
        "visits": sum(people.values()),
        "events": sum(events.values()),
        "miscounted": {name: {"visits": n, "events": events[name]} for name, n in people.items() if events[name] != n},
        "seconds_of_events_from_behind": glimpses,
        "signers": signers,
    }
    write_result(options.out, engine, figures)


if __name__ == "__main__":
    main()
