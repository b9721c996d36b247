"""Which of LARa's attributes go together, by section 3.6 of the 2020 paper."""

from collections.abc import Collection

from tfds_lara import lara
from tfds_lara.names import listing

NONE = "None"


def _named(*codes: str) -> tuple[str, ...]:
    """A code is a group, as in `IV`, or one attribute, as in `IV-B`."""
    return tuple(a for a in lara.ATTRIBUTES if {a.split("_")[0], a.split("-")[0]} & {*codes})


USUAL = {
    "Standing": _named("I-C", "II-D", "III-C", "IV-F"),
    "Walking": _named("I-A", "II-D", "III-C", "IV-F"),
    "Cart": _named("I-A", "II-D", "III-A", "III-B", "IV-D"),
    "Handling(upwards)": _named("I-C", "II-A", "III-A", "IV-B"),
    "Handling(centred)": _named("I-C", "II-B", "III-A", "IV-B"),
    "Handling(downwards)": _named("I-C", "II-C", "III-A", "IV-B"),
    "Synchronization": _named("I-C", "II-A", "III-A", "III-B", "IV-F"),
    NONE: _named("V"),
}
EXCLUSIVE = (
    _named("I"),
    _named("II-A", "II-B", "II-C", "II-D"),
    _named("III-A", "III-C"),
    _named("III-B", "III-C"),
    _named("IV"),
)


def broken_rule(name: str, attributes: Collection[str]) -> str | None:
    held = set(attributes) - {lara.ERROR_ATTRIBUTE}
    if name in ("Synchronization", NONE):
        return None if held == set(USUAL[name]) else f"the attributes of {name} are fixed"
    if name not in USUAL:
        return None
    if held & set(USUAL[NONE]):
        return f"only the class {NONE} has {USUAL[NONE][0]}"
    for group in map(_named, ("I", "II", "III", "IV")):
        if not held & set(group):
            return f"a label needs one of {listing(group)}"
    clashes = (sorted(held & set(group)) for group in EXCLUSIVE)
    return next((f"{listing(own)} exclude each other" for own in clashes if len(own) > 1), None)
