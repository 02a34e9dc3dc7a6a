"""Cards wherever they are (files, URLs, stored revisions): loading, diffing, linting and verifying them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cardwatch.cards.document import parse_json
from cardwatch.cards.lint import lint_card, ordered
from cardwatch.cards.model import Finding
from cardwatch.cards.references import card_references
from cardwatch.cards.urls import is_http
from cardwatch.changes.change import Change, change, worst
from cardwatch.changes.compare import compare, ranked
from cardwatch.changes.groups import grouped
from cardwatch.changes.need_problems import lacks_skill
from cardwatch.changes.needs import Need, affected, unwanted_version
from cardwatch.changes.rules import REMARKS, Level
from cardwatch.changes.snapshot import Snapshot
from cardwatch.errors import CardwatchError, Note, Step
from cardwatch.net.access import NO_ACCESS, Access
from cardwatch.net.card_files import read_card_file, read_schema_file
from cardwatch.operations.address_secrets import split_address
from cardwatch.operations.agents import Agents
from cardwatch.operations.context import Operations
from cardwatch.operations.needs_file import read_needs
from cardwatch.system.files import read_file
from cardwatch.text import nearest
from cardwatch.trust.verify import verify


@dataclass(frozen=True)
class Source:
    """How to read what the operator names. Files stay offline unless `fetch` is set."""

    fetch: bool = False
    jwks: str = ""
    access: Access = NO_ACCESS  # for URLs; its headers go to the origin of each URL that is named
    extended: bool = False  # for URLs; also ask for the extended card, if `access` holds credentials for it


OFFLINE = Source()


@dataclass(frozen=True)
class Comparison:
    name: str
    changes: list[Change] = field(default_factory=list)
    problem: str = ""  # why the pair could not be compared
    steps: tuple[Step, ...] = ()  # what may get past that
    needs: Sequence[Need] | None = None  # what our agents need of this peer, if that was given
    remarks: Sequence[str] = ()  # on needs that no change can hit

    @property
    def level(self) -> Level | None:
        return worst(self.changes)

    @property
    def problem_note(self) -> Note:
        return Note(self.problem, self.steps)

    def affects(self, found: Change) -> tuple[str, ...]:
        """Our agents that one of the changes hits. A remark on the breaks hits only those that a break does."""
        hit = affected(self.needs or (), found) if found.level.at_least(Level.OPERATIONAL) else ()
        if found.rule not in REMARKS:
            return hit
        breaks = [each for each in self.changes if each.level == Level.BREAKING and each.rule not in REMARKS]
        return tuple(sorted({agent for each in breaks for agent in self.affects(each)}.intersection(hit)))


def split_revision(spec: str) -> tuple[str, int | None]:
    name, at, revision = spec.partition("@")
    if at and not (revision.isdecimal() and len(revision) < 10 and int(revision)):
        raise CardwatchError(f"'{spec}' does not name a revision; write it like {name}@3")
    return name, int(revision) if at else None


def _is_file(spec: str) -> bool:
    return "/" in spec or spec.endswith(".json") or (os.path.exists(spec) and not os.path.isdir(spec))


def _stored_name(spec: str) -> str:
    return "" if "://" in spec or _is_file(spec) else split_revision(spec)[0]


def _link_findings(problems: list[str]) -> list[Finding]:
    return [Finding("schema-unreachable", "error", "", problem) for problem in problems]


class Documents(Operations):
    def load(self, spec: str, source: Source = OFFLINE) -> Snapshot:
        """A card from a URL, a file, NAME or NAME@REV."""
        return self._load(spec, source)[0]

    def certificate_expires(self, spec: str) -> float | None:
        """Known only for the current card of an agent that is polled over https."""
        return self._store.agents.get(spec).certificate_expires if _stored_name(spec) == spec else None

    def _load(self, spec: str, source: Source, *, linting: bool = False) -> tuple[Snapshot, list[Finding]]:
        if "://" in spec:
            snapshot, findings = self._from_url(spec, source, linting)
        elif _is_file(spec):
            snapshot, findings = self._from_file(spec, source)
        else:
            snapshot, findings = self._from_store(spec, linting)
        return self._verified(snapshot, source.jwks) if source.jwks else snapshot, findings

    def _verified(self, snapshot: Snapshot, jwks: str) -> Snapshot:
        from cardwatch.trust.jws import read_key_set

        body = self._context.online(lambda fetcher: fetcher.get(jwks)).body if is_http(jwks) else read_file(jwks)
        try:
            keys = read_key_set(parse_json(body), self._context.now())
        except CardwatchError as error:
            raise CardwatchError(f"{jwks}: {error}", *error.steps) from None
        return replace(snapshot, verdict=verify(snapshot.card, keys))

    def _from_store(self, spec: str, linting: bool) -> tuple[Snapshot, list[Finding]]:
        name, revision = split_revision(spec)
        snapshot, agent = Agents(self._context).snapshot(name, revision), self._store.agents.get(name)
        troubled = linting and revision is None and agent.problem and agent.status in ("ok", "degraded")
        if troubled and card_references(snapshot.card, snapshot.url) - snapshot.documents.keys():
            return snapshot, _link_findings([agent.problem])
        return snapshot, []

    def _from_file(self, path: str, source: Source, root: Path | None = None) -> tuple[Snapshot, list[Finding]]:
        snapshot = read_card_file(path, root)
        if not source.fetch:
            return snapshot, []
        from cardwatch.net.file_links import follow_file_schemas

        linked = self._context.online(lambda fetcher: follow_file_schemas(fetcher, snapshot, ca=source.access.ca))
        return linked.snapshot, _link_findings(linked.schema_problems)

    def _from_url(self, url: str, source: Source, linting: bool) -> tuple[Snapshot, list[Finding]]:
        from cardwatch.net.card_urls import read_card_url

        address, secrets = split_address(url)
        access = replace(source.access, origin=address.origin).with_query(address.origin, secrets)
        now = self._context.now()
        linked, findings = self._context.online(
            lambda fetcher: read_card_url(fetcher, address, access, linting, now, extended=source.extended)
        )
        return linked.snapshot, _link_findings(linked.schema_problems) + findings

    def lint(self, spec: str, source: Source = OFFLINE) -> list[Finding]:
        snapshot, findings = self._load(spec, source, linting=True)
        return ordered(lint_card(snapshot.card, snapshot.served_at) + findings)

    def _successors(self, peer_id: int) -> dict[str, list[str]]:
        """All that a peer's keys have named, since a rotation may lie between the two revisions of a diff."""
        named: dict[str, list[str]] = {}
        for revision in self._store.revisions.history(peer_id):
            snapshot = self._store.revisions.load(peer_id, revision.number)
            for key, successors in snapshot.verdict.successors.items() if snapshot else ():
                named.setdefault(key, []).extend(successors)
        return named

    def compare(self, old: Snapshot, new: Snapshot, peer: str = "") -> list[Change]:
        """Under the configured rule levels and ignored paths, and those of `peer` if one is named."""
        policy = self._context.config.policy
        if peer:
            agent = self._store.agents.get(peer)
            policy = policy.then(agent.settings.policy)
            if old.verdict.signers and new.verdict.signers.keys() - old.verdict.signers.keys():
                new = replace(
                    new, verdict=replace(new.verdict, successors=new.verdict.successors | self._successors(agent.id))
                )
        return grouped(compare(old, new, self._context.prover, policy, now=self._context.now()))

    def diff(self, old: str, new: str, source: Source = OFFLINE) -> Iterator[Comparison]:
        """Two cards, or two folders of cards paired by file name."""
        if os.path.isdir(old) and os.path.isdir(new):
            yield from self._diff_folders(Path(old), Path(new), source)
            return
        yield Comparison(new, self.compare(self.load(old, source), self.load(new, source), _stored_name(new)))

    def diff_for(self, old: str, new: str, source: Source = OFFLINE, *, export: str, peer: str) -> Comparison:
        """Two cards of one peer, with the needs that an export declares of it."""
        if os.path.isdir(old) or os.path.isdir(new):
            raise CardwatchError("needs are those of one peer, so name its two cards and not a folder")
        needs, before, after = read_needs(export, peer), self.load(old, source), self.load(new, source)
        unwanted = self._context.config.policy.apply(unwanted_version(needs, before.card, after.card))
        changes = ranked(self.compare(before, after, _stored_name(new)) + unwanted)
        remarks = [
            f"{need.agent} needs '{need.skill}', which neither card has{nearest(need.skill, before.card.skills_by_id)}"
            for need in needs
            if lacks_skill(need, before.card) and lacks_skill(need, after.card)
        ]
        return Comparison(new, changes, needs=needs, remarks=remarks)

    def _diff_folders(self, old: Path, new: Path, source: Source) -> Iterator[Comparison]:
        was, now = (
            {path.relative_to(folder) for path in folder.rglob("*.json") if path.is_file()} for folder in (old, new)
        )
        if not was | now:
            raise CardwatchError(f"neither {old} nor {new} holds a .json file")
        for name in sorted(was | now):
            folders = [folder for folder, names in ((old, was), (new, now)) if name in names]
            try:
                snapshots = [self._from_file(str(folder / name), source, folder)[0] for folder in folders]
            except CardwatchError as error:
                # Schemas count through the cards that refer to them, and any other file only if it changed.
                same = len(folders) == 2 and read_file(old / name) == read_file(new / name)
                if not same and not all(read_schema_file(folder / name) for folder in folders):
                    yield Comparison(name.as_posix(), problem=str(error), steps=error.steps)
                continue
            if len(snapshots) == 2:
                yield Comparison(name.as_posix(), self.compare(snapshots[0], snapshots[1]))
            else:
                rule, verb = ("card-removed", "removed") if name in was else ("card-added", "added")
                yield Comparison(name.as_posix(), [change(rule, "", f"the card was {verb}")])
