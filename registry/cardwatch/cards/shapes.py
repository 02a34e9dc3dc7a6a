"""Where a value does not have the shape that a strict client demands.

A shape is a type, a tuple of the values allowed, a list that holds the shape of its items, or an object that gives the
shape of each member. "*" stands for every key of a map, and a name that ends in "!" is required.
"""

from collections.abc import Iterator

from cardwatch.cards.document import Json


def misfits(value: Json, shape: Json, path: str = "", *, null_is_absent: bool = True) -> Iterator[str]:
    """The paths leave out list positions and the keys of maps."""
    inside: list[tuple[Json, Json, str]] = []
    if isinstance(shape, tuple):
        yield from [] if value in shape else [path]
    elif not issubclass(type(value), shape if isinstance(shape, type) else type(shape)):
        yield path
    elif isinstance(shape, list):
        inside = [(item, shape[0], path) for item in value]
    elif isinstance(shape, dict) and "*" in shape:
        inside = [(member, shape["*"], path) for member in value.values()]
    elif isinstance(shape, dict):
        for key, inner in shape.items():
            name = key.removesuffix("!")
            if name != key or (value.get(name) is not None if null_is_absent else name in value):
                inside.append((value.get(name), inner, f"{path}/{name}"))
    for each in inside:
        yield from misfits(*each, null_is_absent=null_is_absent)
