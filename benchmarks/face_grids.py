"""The picture grids of docs/small-faces.md.

python benchmarks/face_grids.py FAIRFACE/val
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mien import Engine
from mien.evaluation.degrading import shrunk
from mien.vision.alignment import CROP_SIDE, turn_of
from mien.vision.normalisation import Generator

COLUMNS = 9
LABEL_WIDTH = 120


def save(name, rows):
    sheet = Image.new("RGB", (LABEL_WIDTH + COLUMNS * CROP_SIDE, len(rows) * CROP_SIDE), "white")
    for number, (label, pictures) in enumerate(rows):
        sheet.paste(Image.fromarray(np.hstack(pictures)), (LABEL_WIDTH, number * CROP_SIDE))
        place = 6, (number + 0.5) * CROP_SIDE
        ImageDraw.Draw(sheet).text(place, label, "black", ImageFont.load_default(15), anchor="lm")
    sheet.save(Path("docs/images") / name, quality=88)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path)
    engine = Engine()
    generator = Generator(engine.pack, engine.runtime)
    paths = sorted(parser.parse_args().faces.glob("*.jpg"), key=lambda path: int(path.stem))[:400]
    faces = [found[0] for found in engine.detect_many(paths) if found]

    def first(wanted):
        """The first faces that fit, however well they come out."""
        return [face for face in faces if wanted(face, turn_of(face.landmarks[None])[0])][:COLUMNS]

    def pair(label, crops):
        return [
            (label, crops),
            ("Dec(f, 0)", [generator.draw(f) for f in engine.encode(np.stack(crops))[0]]),
        ]

    clear = first(lambda face, turn: turn < 0.15 and face.quality > 0.92)
    crops = [face.crop for face in clear]
    small = [row for side in (14, 7) for row in pair(f"{side} px", [shrunk(crop, side) for crop in crops])]
    save("normalised-small.jpg", pair("sharp", crops) + small)
    turned = pair("side", [face.crop for face in first(lambda _, turn: turn > 0.6)])
    save("normalised-hard.jpg", turned + pair("dark", [face.crop for face in first(lambda f, _: f.crop.mean() < 30)]))

    styles = [generator.style(crop) for crop in crops]
    rebuilt = [generator.draw(face.embedding, z) for face, z in zip(clear, styles, strict=True)]
    swapped = [generator.draw(clear[0].embedding, z) for z in styles]
    save("normalised-styles.jpg", [("photo", crops), ("Dec(f, z)", rebuilt), ("first f, each z", swapped)])


if __name__ == "__main__":
    main()
