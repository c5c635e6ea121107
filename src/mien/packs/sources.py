"""Where packs come from: the wheel, the hub or a folder."""

import os
from pathlib import Path

from mien.errors import PackError
from mien.packs.bare import bare_pack
from mien.packs.hub import HUB_PACKS, hub_pack, is_present, pull
from mien.packs.manifest import MANIFEST, Pack, read_manifest

BUILTIN = Path(__file__).with_name("builtin")


def load_pack(models: str | os.PathLike[str] | Pack | None = None) -> Pack:
    """Load a pack by name, folder or ONNX file. None means `MIEN_MODELS` or, failing that, the built-in pack.

    A hub pack is fetched on its first use. A name wins over a folder of that name; "./name" is the folder.
    """
    if isinstance(models, Pack):
        return models
    models = models or os.environ.get("MIEN_MODELS") or "builtin"
    if models == "builtin":
        return read_manifest(BUILTIN)
    if isinstance(models, str) and models in HUB_PACKS:
        pack = hub_pack(models)
        return pack if is_present(pack) else pull(models)
    try:
        # Networks load on first use, when the working folder may be another.
        return _from_disk(Path(models).expanduser().absolute())
    except OSError as error:
        raise PackError(f"{models}: cannot be read ({error.strerror})") from error


def named_packs() -> list[Pack]:
    """The packs that load by name. Nothing is fetched."""
    return [read_manifest(BUILTIN), *map(hub_pack, HUB_PACKS)]


def _from_disk(path: Path) -> Pack:
    if path.is_file():
        return read_manifest(path.parent) if path.name == MANIFEST else bare_pack(path, [path])
    if not path.is_dir():
        raise PackError(f"{path}: no such folder or file, and not a pack's name (builtin, {', '.join(HUB_PACKS)})")
    if (path / MANIFEST).exists():
        return read_manifest(path)
    if networks := sorted(path.glob("[!.]*.onnx")):
        return bare_pack(path, networks)
    raise PackError(f"{path}: is not a pack; it holds neither {MANIFEST} nor an .onnx file")
