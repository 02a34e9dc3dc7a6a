"""What our agents need of one peer, read from an export instead of a registry."""

from cardwatch.changes.needs import Need
from cardwatch.errors import CardwatchError
from cardwatch.operations.needs import check_need
from cardwatch.operations.peers_toml import read_toml
from cardwatch.store.settings import Settings
from cardwatch.system.files import absolute, read_text
from cardwatch.text import listing, nearest, shorten


def read_needs(path: str, peer: str) -> list[Need]:
    """A need that cannot be read is an error, since leaving it out would call a change safe."""
    contents = read_toml(read_text(path), path, Settings(), absolute(path).parent)
    for place, need in contents.needs:
        with contents.trying(place):
            check_need(need)
    needs = [need for _, need in contents.needs]
    known = {entry.name for entry in contents.entries} | {need.peer for need in needs}
    # A peer's settings may name files that only the engine's machine has, and they do not matter here.
    if problems := [each for each in contents.problems if peer not in known or not each.text.startswith("peers.")]:
        raise CardwatchError.of(problems, f"{path}: ")
    if peer not in known:
        hint = nearest(peer, known) or f"; it has {listing(sorted(known)) or 'none'}"
        raise CardwatchError(f"{path} has no peer '{shorten(peer)}'{hint}")
    return [need for need in needs if need.peer == peer]
