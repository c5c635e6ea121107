"""How `mien train siamese` and `mien train head` end."""

from typing import TYPE_CHECKING

from mien.cli.output import report

if TYPE_CHECKING:
    from mien.training.job import Outcome


def show_outcome(outcome: "Outcome | None", as_json: bool, flags: str = "") -> None:
    """Of several processes, only the main one has an outcome. `flags` are what else it takes to use the pack."""
    if outcome is None:
        return
    text = (
        f"Equal error rate on {outcome.held_out_people:,} held-out people: {outcome.error_before:.2%} at the start, "
        f"{outcome.error_after:.2%} at step {outcome.step:,}. Use it with --models {outcome.pack.folder}{flags}"
    )
    report(as_json, vars(outcome) | {"pack": str(outcome.pack.folder)}, text)
