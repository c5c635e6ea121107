"""`mien models`: list, pull and check packs."""

from dataclasses import asdict
from typing import Annotated

import typer

from mien import samples
from mien.cli import options
from mien.cli.output import emit, report, table
from mien.engine import Engine
from mien.errors import PackError
from mien.packs import hub
from mien.packs.manifest import Pack
from mien.packs.sources import load_pack, named_packs

app = typer.Typer(cls=options.ListByDefault, help="List, pull and check packs of networks.")


@app.command("list")
def list_packs(as_json: options.Json = False) -> None:
    """List the packs that load by name. `mien models` alone does the same."""
    records = [_record(pack) for pack in named_packs()]
    if as_json:
        for record in records:
            emit(record)
        return
    rows = [
        (each["name"], "yes" if each["present"] else "no", each["licence"], each["description"]) for each in records
    ]
    table(("name", "on disk", "licence", "description"), rows)


@app.command()
def pull(name: Annotated[str, typer.Argument(help="sface or auraface.")], as_json: options.Json = False) -> None:
    """Fetch a pack from the Hugging Face hub, or mend a damaged copy."""
    pack = hub.pull(name)
    report(as_json, _record(pack), f"{name} is in {pack.folder}, and matches its hashes")


@app.command()
def check(
    pack: Annotated[str | None, typer.Argument(help="A pack's name or folder; the one in use by default.")] = None,
    models: options.Models = None,
    as_json: options.Json = False,
) -> None:
    """Check a pack's files against their hashes, and try it on a sample picture."""
    name = pack or models
    if name in hub.HUB_PACKS and not hub.is_present(hub.hub_pack(name)):
        raise PackError(f"'{name}' is not on disk; `mien models pull {name}` fetches it")
    loaded = load_pack(name)
    sizes = {role: len(loaded.read(role)) for role in loaded.files}
    engine = Engine(loaded)
    dimensions = len(engine.main_face(samples.COLLINS).embedding)
    provider, calibrated = engine.encoder.provider, engine.matcher.can_decide
    if as_json:
        files = {role: asdict(spec) | {"bytes": sizes[role]} for role, spec in loaded.files.items()}
        emit(
            _record(loaded) | {"files": files, "dimensions": dimensions, "provider": provider, "calibrated": calibrated}
        )
        return
    rows = [(role, spec.file, f"{sizes[role] / 1e6:.1f} MB", spec.licence) for role, spec in loaded.files.items()]
    table(("role", "file", "size", "licence"), rows)
    print(f"\n{loaded.name} is intact. It runs on {provider} and gives {dimensions} numbers a face.")
    if not calibrated:
        print("It has no thresholds: run `mien calibrate`, or give --threshold.")


def _record(pack: Pack) -> dict[str, object]:
    return {
        "name": pack.name,
        "description": pack.description,
        "folder": str(pack.folder),
        "present": hub.is_present(pack),
        "licence": ", ".join(sorted({spec.licence for spec in pack.files.values()})),
    }
