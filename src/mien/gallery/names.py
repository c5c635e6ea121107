"""A person's name has one spelling, however it was typed."""

import unicodedata

from mien.gallery.errors import BadNameError

MAX_NAME_LENGTH = 200

# Invisible marks that come along with pasted text. The two joiners stay, since Persian and emoji need them.
_INVISIBLE = dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0xFEFF, *range(0x202A, 0x202F), *range(0x2066, 0x206A)])


def clean_name(name: str) -> str:
    """The name in Unicode's composed form, with single spaces between its words and none around them."""
    if not isinstance(name, str):
        raise BadNameError(f"a name must be text, not {type(name).__name__}")
    name = unicodedata.normalize("NFC", " ".join(name.translate(_INVISIBLE).split()))
    if not name:
        raise BadNameError("a name cannot be empty")
    if len(name) > MAX_NAME_LENGTH:
        raise BadNameError(f"the name {name[:20]!r}... is longer than the limit of {MAX_NAME_LENGTH} characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise BadNameError(f"the name {name!r} has a control character, or bytes that are not text")
    return name
