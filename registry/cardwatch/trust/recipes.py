"""The ways in which real signers turn a card into signed bytes, each a few small steps.

The steps work on a tree whose leaves remember where they were served, so the result also says what is covered.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any

import rfc8785

from cardwatch.cards.clients import CARD_SHAPE
from cardwatch.cards.document import Json, JsonObject, child_path
from cardwatch.cards.spellings import FLOWS_SAFEST_FIRST, SCHEME_WRAPPERS, WRAPPER_OF_KIND
from cardwatch.trust.known_members import ANY_NAME, CARD_03
from cardwatch.trust.signatures import unsigned_part

Tree = Any
Step = Callable[[Tree], Tree]
DEFAULTS_03 = {"protocolVersion": "0.3.0", "preferredTransport": "JSONRPC"}
_UNUSUAL_NUMBER = re.compile(r"[:,\[]-?\d(?:\d*+[.e]|\d{15})")  # a fraction, or an integer that a double may not hold
_FALSE_BY_DEFAULT = ("required", "pkceRequired")
_OPTIONAL_IN_1 = (
    "tenant",
    "examples",
    "inputModes",
    "outputModes",
    "extensions",
    "params",
    "refreshUrl",
    "securitySchemes",
    "securityRequirements",
    "bearerFormat",
    "oauth2MetadataUrl",
    "list",
)


@dataclass(slots=True)
class Leaf:
    """A scalar or an empty container, and the served paths that signing it vouches for."""

    value: Json
    paths: tuple[str, ...] = ()

    @property
    def empty(self) -> bool:
        return self.value in (None, "", [], {})


def to_tree(value: Json, path: str = "") -> Tree:
    if isinstance(value, dict) and value:
        return {key: to_tree(member, child_path(path, key)) for key, member in value.items()}
    if isinstance(value, list) and value:
        return [to_tree(item, f"{path}/{index}") for index, item in enumerate(value)]
    return Leaf(value, (path,))


def _map_leaves(tree: Tree, change: Callable[[Leaf], Any]) -> Any:
    if isinstance(tree, dict):
        return {key: _map_leaves(member, change) for key, member in tree.items()}
    return [_map_leaves(item, change) for item in tree] if isinstance(tree, list) else change(tree)


def _value(tree: Tree) -> Json:
    return tree.value if isinstance(tree, Leaf) else None


def _camel(name: str) -> str:
    return re.sub("_([a-z])", lambda match: match[1].upper(), name)


def _project(tree: Tree, shape: Json) -> Tree:
    """Keep the known members. The SDKs read snake_case too."""
    shape = shape[0] if isinstance(shape, list) else shape  # the items of a list share one shape
    if not isinstance(shape, dict) or isinstance(tree, Leaf):
        return tree
    if isinstance(tree, list):
        return [_project(item, shape) for item in tree]
    if ANY_NAME in shape:
        return {key: _project(member, shape[ANY_NAME]) for key, member in tree.items()}
    camel = {_camel(key) if "_" in key else key: member for key, member in tree.items()}
    return {key: _project(member, shape[key]) for key, member in camel.items() if key in shape}


def _project_1(tree: Tree) -> Tree:
    known = _drop_false_defaults(_project(tree, CARD_SHAPE))
    # Protobuf takes the items of a list of capabilities for members that it does not know.
    return {key: member for key, member in known.items() if key != "capabilities" or not isinstance(member, list)}


def _project_03(tree: Tree) -> Tree:
    known = _project(tree, CARD_03)
    return {
        key: member for key, member in known.items() if key not in DEFAULTS_03 or _value(member) != DEFAULTS_03[key]
    }


def _drop(tree: Tree, unwanted: Callable[[str, str, Leaf], bool], parent: str = "") -> Tree:
    """Remove the leaves for which unwanted(parent, name, leaf) holds. Extension params are free-form and stay."""
    if isinstance(tree, list):
        return [_drop(item, unwanted, parent) for item in tree]
    if isinstance(tree, Leaf) or parent == "params":
        return tree
    return {
        key: _drop(member, unwanted, key)
        for key, member in tree.items()
        if not (isinstance(member, Leaf) and unwanted(parent, key, member))
    }


def _drop_false_defaults(tree: Tree) -> Tree:
    return _drop(tree, lambda _, name, leaf: name in _FALSE_BY_DEFAULT and leaf.value is False)


def _drop_optional_empties(tree: Tree) -> Tree:
    def optional(parent: str, name: str) -> bool:
        described = name == "description" and (parent == "extensions" or parent in SCHEME_WRAPPERS)
        return described or name in _OPTIONAL_IN_1

    return _drop(tree, lambda parent, name, leaf: leaf.empty and optional(parent, name))


def _prune(tree: Tree) -> Tree:
    """From the leaves up, delete null, "", [] and {}, and any parent that this empties."""
    if isinstance(tree, dict):
        return {key: kept for key, member in tree.items() if (kept := _prune(member))}
    if isinstance(tree, list):
        return [kept for item in tree if (kept := _prune(item))]
    return None if tree.empty else tree


def _without_schemes(tree: Tree) -> Tree:
    return {key: member for key, member in tree.items() if key != "securitySchemes"}


def _objects(tree: Tree) -> list[JsonObject]:
    return [item for item in tree if isinstance(item, dict)] if isinstance(tree, list) else []


def _upgrade_interfaces(tree: Tree) -> Tree:
    if "supportedInterfaces" in tree or not _value(tree.get("url")):
        return tree
    legacy = {name: Leaf(value) for name, value in DEFAULTS_03.items()} | tree
    others = _objects(tree.get("additionalInterfaces"))
    pairs = [(tree["url"], legacy["preferredTransport"])]
    pairs += [(other.get("url", Leaf(None)), other.get("transport", Leaf(None))) for other in others]
    version = legacy["protocolVersion"]
    interfaces = [{"url": url, "protocolBinding": binding, "protocolVersion": version} for url, binding in pairs]
    return tree | {"supportedInterfaces": interfaces}


def _upgrade_requirements(owner: Tree) -> Tree:
    if not isinstance(owner, dict) or "securityRequirements" in owner or "security" not in owner:
        return owner
    entries = _objects(owner["security"])
    upgraded = [{"schemes": {name: {"list": scopes} for name, scopes in entry.items()}} for entry in entries]
    return owner | {"securityRequirements": upgraded}


def _upgrade_scheme(scheme: Tree) -> Tree:
    kind = _value(scheme.get("type")) if isinstance(scheme, dict) else None
    if not isinstance(kind, str) or kind not in WRAPPER_OF_KIND:
        return scheme
    body = {"location" if key == "in" else key: member for key, member in scheme.items()}
    if isinstance(flows := body.get("flows"), dict):
        present = [name for name in FLOWS_SAFEST_FIRST if name in flows and not isinstance(flows[name], Leaf)]
        body["flows"] = {present[0]: flows[present[0]]} if len(present) > 1 else flows
    # The type becomes the wrapper's name, so whatever is signed inside the wrapper vouches for it.
    return {WRAPPER_OF_KIND[kind]: _map_leaves(body, lambda leaf: Leaf(leaf.value, leaf.paths + scheme["type"].paths))}


def _upgrade(tree: Tree) -> Tree:
    """Convert 0.3 members to the 1.0 layout, as the Python SDK's parser does."""
    tree = dict(_upgrade_requirements(_upgrade_interfaces(tree)))
    if isinstance(tree.get("skills"), list):
        tree["skills"] = [_upgrade_requirements(skill) for skill in tree["skills"]]
    if isinstance(tree.get("securitySchemes"), dict):
        tree["securitySchemes"] = {name: _upgrade_scheme(scheme) for name, scheme in tree["securitySchemes"].items()}
    if _value(extended := tree.get("supportsAuthenticatedExtendedCard")):
        capabilities = tree["capabilities"] if isinstance(tree.get("capabilities"), dict) else {}
        tree["capabilities"] = {"extendedAgentCard": extended} | capabilities
    return tree


def _numbers_as_doubles(tree: Tree) -> Tree:
    """Protobuf holds every number in params as a double."""
    return _map_leaves(tree, lambda leaf: Leaf(float(leaf.value), leaf.paths) if type(leaf.value) is int else leaf)


def _sorted_dump(value: Json) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def canonical(value: JsonObject) -> bytes:
    """RFC 8785. The standard library is several times faster, and differs only on numbers and in sorting rare keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    unusual = _UNUSUAL_NUMBER.search(text) or (not text.isascii() and max(text) >= "\ud800")
    return rfc8785.dumps(value) if unusual else text.encode()


@dataclass(frozen=True)
class Payload:
    recipe: str
    data: bytes
    tree: Tree  # None if the card is signed whole, as it was served

    def covered(self) -> set[str]:
        paths: set[str] = set()
        _map_leaves(self.tree, lambda leaf: paths.update(leaf.paths))
        return paths


_SDK1 = (_project_1, _prune, _numbers_as_doubles)
RECIPES: dict[str, tuple[tuple[Step, ...], Callable[[Json], bytes]]] = {
    "plain": ((), canonical),
    "sdk1": (_SDK1, canonical),
    "sdk1-pydumps": (_SDK1, _sorted_dump),
    "sdk1-upgraded": ((_upgrade, *_SDK1), canonical),
    "sdk1-noschemes": ((*_SDK1, _without_schemes), canonical),
    "sdk03": ((_project_03, _prune), _sorted_dump),
    "pruned": ((_prune,), canonical),
    "spec": ((_drop_false_defaults, _drop_optional_empties), canonical),
}


def payloads(document: JsonObject, recipes: tuple[str, ...] = tuple(RECIPES)) -> Iterator[Payload]:
    """The distinct payloads that these recipes make of a card, each built only when asked for."""
    served, seen = unsigned_part(document), set()

    @cache  # several recipes begin with the same steps
    def tree_after(steps: tuple[Step, ...]) -> Tree:
        return steps[-1](tree_after(steps[:-1])) if steps else to_tree(served)

    for name in recipes:
        steps, serialise = RECIPES[name]
        try:
            tree = tree_after(steps) if steps else None
            data = serialise(_map_leaves(tree, attrgetter("value")) if steps else served)
        except (ValueError, OverflowError):  # a lone surrogate or a huge integer has no form under this recipe
            continue
        if data not in seen:
            seen.add(data)
            yield Payload(name, data, tree)
