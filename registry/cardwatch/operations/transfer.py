"""Bringing many peers in at once, and writing them out again."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from cardwatch.cards.urls import is_url
from cardwatch.changes.needs import Need
from cardwatch.errors import CardwatchError, Give, Note, Refused
from cardwatch.net.access import NO_ACCESS, Access
from cardwatch.net.query_secrets import hide_query_secrets
from cardwatch.operations.context import Operations
from cardwatch.operations.entries import Contents
from cardwatch.operations.import_checks import NeedChecks
from cardwatch.operations.import_merge import Imported, Merge
from cardwatch.operations.import_prune import Pruning, ensure_prunable
from cardwatch.operations.import_sources import Progress, SourceReader
from cardwatch.operations.peers import Peers
from cardwatch.operations.peers_toml import need_table, peer_table, write_toml
from cardwatch.store.agents import PEER, Agent
from cardwatch.store.settings import UNSET, Settings, checked
from cardwatch.text import listing, visible


def _quietly(done: int, total: int) -> None:
    """For a caller that shows no progress."""


class Transfer(Operations):
    def import_from(
        self,
        source: str,
        progress: Progress | None = None,
        *,
        defaults: Settings | None = None,
        access: Access = NO_ACCESS,
        fetch: bool = False,
    ) -> Imported:
        """`read`, then `apply`. To prune, or to take in a command, call those two with `plan` between them."""
        self._store.database.ensure_writable()
        return self.apply(self.read(source, progress, defaults=defaults, access=access, fetch=fetch), None, progress)

    def read(
        self,
        source: str,
        progress: Progress | None = None,
        *,
        defaults: Settings | None = None,
        access: Access = NO_ACCESS,
        fetch: bool = False,
        body: bytes | None = None,
        known_as: str = "",
    ) -> Contents:
        """The peers and needs in a file, at a URL, or in `body`, which `source` then only names in messages.

        `defaults` are the peers' settings. The headers of `access` go to the URL's own origin. With `fetch`, a file's
        nested catalogs are fetched too. `known_as` marks what is added, in place of the file's place or the URL.
        """
        defaults = defaults or Peers(self._context).default_settings()
        defaults = checked(replace(defaults, **UNSET.credentials, query={}, key=""), "")
        access = replace(access, ca=access.ca or defaults.ca)
        reader = SourceReader(self._context, defaults, access, progress or _quietly, fetch)
        try:
            if body is not None:
                contents = reader.piped(source, body)
            else:
                contents = reader.url(source) if is_url(source) else reader.file(source)
        except CardwatchError as error:
            raise CardwatchError(hide_query_secrets(str(error)), *error.steps) from None
        contents.reword(hide_query_secrets)
        return replace(contents, source=visible(known_as or contents.source))

    def plan(self, contents: Contents, *, prune: bool = False) -> Imported:
        """What `apply` would do. Nothing is changed, run or fetched."""
        result = Merge(self._context, contents, dry=True).run(_quietly)
        NeedChecks(self._context).name_broken(contents, result, fetch=False)
        if prune:
            ensure_prunable(contents, result.problems)
            Pruning(self._context).plan(contents, result)
        return result

    def apply(self, contents: Contents, approved: Imported | None = None, progress: Progress | None = None) -> Imported:
        """Watch the peers, as `pending`. What is wrong with single entries is in `problems`.

        Only with a plan that a person has `approved` is anything removed, or a credential's command taken in.
        """
        self._store.database.ensure_writable()
        if approved is None and contents.has_commands and (commands := self.plan(contents).commands):
            shown = listing(f"`{command}`" for _, command, _ in commands)
            raise Refused(f"nothing was changed, since the file would have us run {shown}", Give("yes"))
        result = Merge(self._context, contents, dry=False).run(progress or _quietly)
        if approved and approved.prunes and result.problems:
            result.remarks.append(Note("nothing was removed, since part of the file was left out"))
        elif approved and approved.prunes:
            Pruning(self._context).carry_out(contents, result, approved)
        NeedChecks(self._context).name_broken(contents, result, fetch=True)
        return result

    def _chosen(self, labels: Iterable[str]) -> tuple[list[Agent], list[Need]]:
        wanted = set(labels)
        peers = [agent for agent in self._store.agents.all() if agent.kind == PEER]
        peers = [agent for agent in peers if not wanted or wanted.intersection(agent.settings.labels)]
        names = {agent.name for agent in peers}
        needs = [need for need in self._store.needs.all() if not wanted or need.peer in names]
        return sorted(peers, key=lambda agent: agent.name), needs

    def export(self, labels: Iterable[str] = ()) -> str:
        """TOML of the peers and needs, in a stable order. With labels, only of the peers that have one of them."""
        return write_toml(*self._chosen(labels))

    def export_objects(self, labels: Iterable[str] = ()) -> list[dict[str, Any]]:
        """The same, as one object a peer."""
        peers, needs = self._chosen(labels)
        objects = {agent.name: {"name": agent.name, **peer_table(agent), "needs": []} for agent in peers}
        for need in needs:
            if need.peer in objects:
                objects[need.peer]["needs"].append(need_table(need))
        return list(objects.values())
