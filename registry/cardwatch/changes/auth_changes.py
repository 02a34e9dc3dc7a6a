"""Changes to auth, judged by what a caller must present and never by a scheme's name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, product

from cardwatch.cards.model import Card, Flow, Requirement, Scheme, Skill
from cardwatch.cards.urls import normalise
from cardwatch.changes.change import Change, change, skill_path
from cardwatch.changes.endpoint_changes import risky_moves
from cardwatch.text import listing

MAX_ALTERNATIVES = 128
_MAX_SCHEMES_TOGETHER = 16


@dataclass(frozen=True)
class Credential:
    """One thing to present. A trait that the card leaves unstated matches anything."""

    traits: tuple[str, ...]
    pkce: bool
    scopes: frozenset[str]
    label: str = field(compare=False)

    def is_kind_of(self, wanted: "Credential") -> bool:
        same = all(
            ours == theirs or not ours or not theirs for ours, theirs in zip(self.traits, wanted.traits, strict=True)
        )
        return same and (self.pkce or not wanted.pkce)


Alternative = tuple[Credential, ...]


def _credentials(scheme: Scheme, scopes: frozenset[str]) -> list[Credential]:
    """One for each flow, since a caller uses just one of them."""
    parameter = scheme.parameter if scheme.location in ("query", "cookie") else scheme.parameter.lower()
    how = f" in {scheme.location or 'header'} {scheme.parameter}" if scheme.parameter else ""
    issuer = scheme.issuer_url if scheme.kind == "openIdConnect" else ""
    credentials = []
    for flow in scheme.flows or (Flow(""),):
        urls = flow.token_url, flow.authorization_url, issuer
        source = next((f" from {url}" for url in urls if url), "")
        label = " ".join(filter(None, (scheme.kind or "credentials", flow.name))) + how + source
        traits = scheme.kind, scheme.location, parameter, flow.name, *map(normalise, urls)
        credentials.append(Credential(traits, flow.pkce_required, scopes, label + " with PKCE" * flow.pkce_required))
    return credentials


def _alternatives(card: Card, *layers: Sequence[Requirement]) -> list[Alternative]:
    """Every set of credentials that is enough. A skill's requirements apply on top of the card's."""

    def expand() -> Iterator[Alternative]:
        for chosen in product(*(layer or [{}] for layer in layers)):
            scopes: dict[str, frozenset[str]] = {}
            for name, wanted in (item for requirement in chosen for item in requirement.items()):
                scopes[name] = scopes.get(name, frozenset()) | wanted
            schemes = ((card.schemes.get(name, Scheme(name, "")), wanted) for name, wanted in scopes.items())
            yield from product(*(_credentials(*pair) for pair in schemes))

    return list(islice(expand(), MAX_ALTERNATIVES + 1))


def _missing_scopes(held: Alternative, wanted: Alternative) -> frozenset[str] | None:
    """None if a whole credential is missing."""
    missing: frozenset[str] = frozenset()
    for want in wanted:
        gaps = [want.scopes - have.scopes for have in held if have.is_kind_of(want)]
        if not gaps:
            return None
        missing |= min(gaps, key=len)
    return missing


def _stranded(old: list[Alternative], new: list[Alternative]) -> Iterator[tuple[Alternative, frozenset[str] | None]]:
    """Each old alternative that no longer gets in, with the fewest scopes that would mend it."""
    for held in old:
        gaps = [gap for wanted in new if (gap := _missing_scopes(held, wanted)) is not None]
        if all(gaps):
            yield held, min(gaps, key=lambda gap: (len(gap), sorted(gap)), default=None)


def _describe(alternatives: Sequence[Alternative]) -> str:
    labels = sorted({" and ".join(sorted(each.label for each in together)) for together in alternatives if together})
    return listing(labels, 3).replace(", ", " or ")


def _compare(old: list[Alternative], new: list[Alternative], path: str, *skills: str) -> Iterator[Change]:
    prefix = f"{skills[0]}: " if skills else ""
    if set(old) == set(new):
        return
    if max(len(old), len(new)) > MAX_ALTERNATIVES or max(map(len, old + new)) > _MAX_SCHEMES_TOGETHER:
        yield change("auth-unclear", path, f"{prefix}the requirements changed and are too many to compare", *skills)
        return
    stranded, wanted = list(_stranded(old, new)), _describe(new)
    refused = [held for held, scopes in stranded if scopes is None]
    if scopes := sorted({scope for _, missing in stranded for scope in missing or ()}):
        yield change("scope-added", path, f"{prefix}the scope {listing(scopes)} is now required", *skills, after=scopes)
    if () in refused:
        yield change("auth-required", path, f"{prefix}{wanted} is now required", *skills, after=wanted)
    elif refused:
        summary = f"{prefix}{_describe(refused)} is no longer enough; it takes {wanted}"
        yield change("auth-changed", path, summary, *skills, after=wanted)
    if () in new and () not in old:
        yield change("auth-dropped", path, f"{prefix}calls no longer need {_describe(old)}", *skills)
    elif not stranded and any(_stranded(new, old)):
        yield change("auth-relaxed", path, f"{prefix}fewer scopes or other credentials now do too", *skills)


def _token_urls(card: Card) -> list[str]:
    """Where client secrets and logins go. A card that states no requirement leaves every scheme in play."""
    required = [*card.requirements, *(each for skill in card.skills for each in skill.requirements)]
    used = {name for requirement in required for name in requirement} or card.schemes.keys()
    schemes = [scheme for name, scheme in card.schemes.items() if name in used]
    urls = [url for scheme in schemes for flow in scheme.flows for url in (flow.token_url, flow.authorization_url)]
    return [url for url in urls + [scheme.issuer_url for scheme in schemes] if url]


def _unrequired_scheme_changes(old: Card, new: Card) -> Iterator[Change]:
    for name in sorted(old.schemes.keys() & new.schemes.keys()):
        before, after = (_alternatives(card, [{name: frozenset()}]) for card in (old, new))
        if any(_stranded(before, after)):
            summary = f"the scheme {name} went from {_describe(before)} to {_describe(after)}"
            yield change("auth-unclear", f"/auth/{name}", summary, after=_describe(after))


def _delegation_changes(old: Card, new: Card) -> Iterator[Change]:
    if old.audience and new.audience and old.audience != new.audience:
        summary = f"the audience went from {old.audience} to {new.audience}"
        yield change("audience-changed", "/audience", summary, before=old.audience, after=new.audience)
    before, after = set(old.issuers), set(new.issuers)
    if after and (not before or before - after):
        lost = sorted(before - after)
        summary = (
            f"tokens from {listing(lost)} are refused" if lost else f"only {listing(sorted(after))} may issue tokens"
        )
        yield change("issuer-removed", "/issuers", summary, after=lost or sorted(after))
    elif before and not after:
        yield change("auth-dropped", "/issuers", "tokens from any issuer are now accepted")
    elif before != after:
        yield change("auth-relaxed", "/issuers", f"tokens from {listing(sorted(after - before))} are now accepted")


def auth_changes(old: Card, new: Card, pairs: list[tuple[Skill, Skill]]) -> Iterator[Change]:
    yield from _delegation_changes(old, new)
    yield from risky_moves(_token_urls(old), _token_urls(new), "auth", "the token service")
    on_card = list(_compare(_alternatives(old, old.requirements), _alternatives(new, new.requirements), "/auth"))
    same_schemes = old.schemes == new.schemes and old.requirements == new.requirements
    on_skills: list[list[Change]] = []
    for was, now in pairs:
        if not was.requirements and not now.requirements:
            on_skills.append(on_card)
        elif same_schemes and was.requirements == now.requirements:
            on_skills.append([])
        else:
            before = _alternatives(old, old.requirements, was.requirements)
            after = _alternatives(new, new.requirements, now.requirements)
            on_skills.append(list(_compare(before, after, skill_path(was.id, "auth"), was.id)))
    # A requirement that only moved between the card and its skills changes no call.
    felt = {each.rule for changes in on_skills for each in changes}
    on_card = [each for each in on_card if each.rule in felt or not pairs]
    yield from on_card
    said = [(each.rule, each.after) for each in on_card]
    yield from (
        each for changes in on_skills for each in changes if each.skills and (each.rule, each.after) not in said
    )
    if not any(card.requirements or any(skill.requirements for skill in card.skills) for card in (old, new)):
        yield from _unrequired_scheme_changes(old, new)
