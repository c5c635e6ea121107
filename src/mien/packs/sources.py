"""Where packs come from: the wheel, the hub or a folder."""

import os
from pathlib import Path

from mien.packs.manifest import Pack, read_manifest

BUILTIN = Path(__file__).with_name("builtin")


def load_pack(models: str | os.PathLike[str] | Pack | None = None) -> Pack:
    """Load a pack by name or folder. None means `MIEN_MODELS` or, failing that, the built-in pack."""
    if isinstance(models, Pack):
        return models
    models = models or os.environ.get("MIEN_MODELS") or "builtin"
    return read_manifest(BUILTIN if models == "builtin" else Path(models))
