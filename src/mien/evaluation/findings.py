"""What a protocol finds, in the one form that the table, the JSON file and the report all read."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mien.arrays import Pixels
from mien.errors import MienError
from mien.files import OutputKind

RESULT_FILE = OutputKind("a result file", rb'\{\s+"pack": "[^\n]*\s+"hashes": \{[^}]*\},\s+"sections": ', private=False)


@dataclass(frozen=True)
class Figure:
    """A share in 0..1 with its 95% interval or, without an interval, a count."""

    value: float
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return f"{self.value:,.0f}"
        return f"{_percent(self.value)}% ({_percent(self.low)} to {_percent(self.high)})"


@dataclass(frozen=True)
class Curve:
    x_label: str
    y_label: str
    x: list[float]
    y: list[float]
    scales: str = "log linear"
    """Matplotlib's names for the x and the y scale."""


class Mistake(NamedTuple):
    caption: str
    pictures: list[Pixels]


@dataclass(frozen=True)
class Section:
    title: str
    about: str
    figures: dict[str, Figure]
    curves: dict[str, Curve] = field(default_factory=dict)
    mistakes: list[Mistake] = field(default_factory=list)
    """The worst errors. They go into the report, and never into the JSON file."""

    def record(self) -> dict[str, Any]:
        figures = {label: asdict(figure) for label, figure in self.figures.items()}
        return {"title": self.title, "about": self.about, "figures": figures}


@dataclass(frozen=True)
class Findings:
    """One pack's sections. `hashes` gives the sha256 of each network that was measured."""

    pack: str
    hashes: dict[str, str]
    sections: list[Section]

    def to_json(self) -> str:
        sections = [
            section.record() | {"curves": {name: asdict(curve) for name, curve in section.curves.items()}}
            for section in self.sections
        ]
        return json.dumps({"pack": self.pack, "hashes": self.hashes, "sections": sections}, indent=1) + "\n"


def read_findings(path: Path) -> Findings:
    try:
        body = json.loads(path.read_text(encoding="utf-8-sig"))
        sections = [
            Section(
                each["title"],
                each["about"],
                {label: Figure(**figure) for label, figure in each["figures"].items()},
                {name: Curve(**curve) for name, curve in each["curves"].items()},
            )
            for each in body["sections"]
        ]
        return Findings(body["pack"], body["hashes"], sections)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise MienError(f"{path}: is not a result file of `mien evaluate` ({error})") from error


def side_by_side(title: str, findings: list[Findings]) -> list[Section | None]:
    """Each pack's section of this title."""
    return [next((section for section in each.sections if section.title == title), None) for each in findings]


def table_rows(sections: list[Section | None]) -> list[list[str]]:
    """A row a figure: its label, then its value in each of `sections`."""
    columns = [section.figures if section else {} for section in sections]
    labels = dict.fromkeys(label for column in columns for label in column)
    return [[label, *(str(column.get(label, "")) for column in columns)] for label in labels]


def _percent(share: float) -> str:
    return f"{100 * share:.4f}" if 0 < share < 1e-3 else f"{100 * share:.2f}"
