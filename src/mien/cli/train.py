"""mien train"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from mien.cli import options
from mien.cli.groups import with_groups
from mien.cli.output import report, say, table
from mien.cli.train_options import CorpusOptions, Faces, LabelledOptions, Out, People
from mien.errors import needs_extra
from mien.matching.heads import HeadKind
from mien.packs.sources import load_pack
from mien.training.settings import FanChoices, LossName, LossSettings, Mining

if TYPE_CHECKING:
    from mien.training.harness.run import Outcome

app = Typer(no_args_is_help=True, help="Train networks. Each recipe ends in a pack that --models loads.")


@app.command()
@with_groups
def siamese(
    source: People,
    out: Out,
    loss: Annotated[LossName, Option(help="What teaches the encoder identity.")] = LossSettings.name,
    mining: Annotated[Mining, Option(help="Which triplets of a batch count.")] = LossSettings.mining,
    squared: Annotated[bool, Option("--squared/--plain", help="The triplet loss's distance.")] = True,
    margin: Annotated[float | None, Option(min=0, help="The loss's margin; its paper's by default.")] = None,
    *,
    settings: LabelledOptions,
    models: options.Models = None,
    as_json: options.Json = False,
) -> None:
    """Tune the encoder on your own people, or train one from scratch, and end in a calibrated pack."""
    criterion = LossSettings(loss, margin, mining, squared)
    with needs_extra("train"):
        from mien.training.siamese import train_siamese

    if outcome := train_siamese(source, out, criterion, settings, models, say):
        _show_error_rates(outcome, as_json)


@app.command()
@with_groups
def head(
    source: People,
    out: Out,
    kind: Annotated[HeadKind, Option(help="The features of a pair: |a - b|, or chi-square.")] = "l1",
    joint: Annotated[bool, Option("--joint", help="Train the encoder too; it is frozen by default.")] = False,
    *,
    settings: LabelledOptions,
    models: options.Models = None,
    as_json: options.Json = False,
) -> None:
    """Train a logistic head that scores pairs in place of the cosine, and end in a calibrated pack."""
    with needs_extra("train"):
        from mien.training.siamese import train_head

    if outcome := train_head(source, out, kind, joint, settings, models, say):
        _show_error_rates(outcome, as_json, f" --head {kind}")


@app.command()
@with_groups
def fan(
    faces: Faces,
    out: Out,
    settings: CorpusOptions,
    camera: Annotated[Path | None, Option(help="Your camera's crops of the same people, a folder each.")] = None,
    stages: Annotated[str, Option(help="Any of 1.1,1.2,2. By default 2, after 1.2 if there is no Dec.")] = "",
    models: options.Models = None,
    enc_h: Annotated[str | None, Option(help="The pack whose encoder is Enc_H; --models by default.")] = None,
    loss: Annotated[LossName, Option(help="Stage 1.1's loss.")] = FanChoices.loss,
    gan: Annotated[bool, Option(help="Train Dis against Dec in stage 1.2.")] = FanChoices.gan,
    enc_dec: Annotated[bool, Option(help="Use L_enc_dec in stage 2.")] = FanChoices.enc_dec,
    fixed_side: Annotated[int | None, Option(min=4, max=112, help="Shrink to this side, not at random.")] = None,
    as_json: options.Json = False,
) -> None:
    """Adapt the encoder to small faces, or to your own camera, and train the networks that normalise faces."""
    choices = FanChoices(tuple(stages.split(",")) if stages else (), camera, loss, gan, enc_dec, fixed_side)
    with needs_extra("train"):
        from mien.training.fan import train_fan

    if outcome := train_fan(faces, out, choices, settings, load_pack(models), load_pack(enc_h) if enc_h else None, say):
        _show_stages(outcome, as_json)


@app.command()
@with_groups
def distill(
    faces: Faces,
    out: Out,
    settings: CorpusOptions,
    teacher: Annotated[str, Option(help="The pack to learn from.")],
    parts: Annotated[str, Option(help="Any of detector,encoder,fine,router.")] = "detector,encoder",
    start: Annotated[str | None, Option(help="A pack to go on from, in place of random weights.")] = None,
    faceless: Annotated[Path | None, Option(help="Pictures with no human face, such as of pets.")] = None,
    as_json: options.Json = False,
) -> None:
    """Teach mien's own fast detector and encoder from another pack. The pictures need no labels."""
    with needs_extra("train"):
        from mien.training.distill import distill

    packs = load_pack(teacher), load_pack(start) if start else None
    if outcome := distill(faces, out, parts.split(","), settings, *packs, faceless, say):
        _show_stages(outcome, as_json)


def _show_error_rates(outcome: "Outcome", as_json: bool, flags: str = "") -> None:
    """`flags` are what else it takes to use the pack."""
    [figures] = outcome.stages.values()
    record = {"pack": str(outcome.pack.folder), "error_before": figures["eer_before"], "error_after": figures["eer"]}
    record |= {name: figures[name] for name in ("step", "seconds", "trained_people", "held_out_people")}
    text = (
        "Equal error rate on {held_out_people:,} held-out people: {error_before:.2%} at the start, "
        "{error_after:.2%} at step {step:,}. Use it with --models {pack}"
    )
    report(as_json, record, text.format_map(record) + flags)


def _show_stages(outcome: "Outcome", as_json: bool) -> None:
    if not as_json:
        rows = [(stage, *figure) for stage, figures in outcome.stages.items() for figure in figures.items()]
        table(["Stage", "On held-out faces", "Value"], [(stage, name, f"{value:.4g}") for stage, name, value in rows])
    record = {"pack": str(outcome.pack.folder), "stages": outcome.stages}
    report(as_json, record, f"Use it with --models {outcome.pack.folder}")
