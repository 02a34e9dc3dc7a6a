"""A peer's new card beside its stored revisions. Each revision is loaded once and compared once."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from cardwatch.changes.change import Change
from cardwatch.changes.compare import compare_content
from cardwatch.changes.policy import Policy
from cardwatch.changes.rules import REMARKS, Level
from cardwatch.changes.skill_changes import pair_skills
from cardwatch.changes.snapshot import Snapshot
from cardwatch.proofs.interface import Prover
from cardwatch.store import Store
from cardwatch.store.agents import Agent
from cardwatch.watch.findings import Finding, alerting
from cardwatch.watch.history import identity_of


class Comparisons:
    def __init__(self, store: Store, prover: Prover, policy: Policy, agent: Agent, new: Snapshot) -> None:
        self._store, self._prover = store, prover
        self._loaded: dict[int, Snapshot] = {}
        self._identities: dict[int, str] = {}
        self.agent, self.new, self.policy = agent, new, policy.then(agent.settings.policy)
        self.changes: dict[int, list[Change]] = {}  # what was found so far, by the revision compared with

    def revision(self, number: int) -> Snapshot:
        if number not in self._loaded:
            # A revision pruned meanwhile means the peer has moved on, and this assessment will not be committed.
            self._loaded[number] = self._store.revisions.load(self.agent.id, number) or self.new
        return self._loaded[number]

    def since(self, number: int) -> list[Change]:
        """The changes from a revision to the new card."""
        if number not in self.changes:
            self.changes[number] = compare_content(
                self.revision(number), self.new, self._prover, self.policy, now=self._store.now()
            )
        return self.changes[number]

    @cached_property
    def new_identity(self) -> str:
        return identity_of(self.new)

    def identity(self, number: int) -> str:
        if number not in self._identities:
            self._identities[number] = identity_of(self.revision(number))
        return self._identities[number]

    def between(self, old: int, new: int) -> list[Change]:
        return compare_content(self.revision(old), self.revision(new), self._prover, self.policy, now=self._store.now())

    def still_served(self, number: int) -> set[str]:
        """The skills of a revision that the new card still has, under whatever id."""
        return {was.id for was, _ in pair_skills(self.revision(number).card, self.new.card)}

    def findings(self, number: int, changes: Iterable[Change], *, passing: bool = False) -> Iterator[Finding]:
        """Those of the changes since a revision that merit an alert. A break carries the remarks on its skills."""
        remarks = [each for each in self.since(number) if each.rule in REMARKS]
        for each in alerting(changes):
            fitting = [r.summary for r in remarks if each.level == Level.BREAKING and r.skills in ((), each.skills)]
            yield Finding(each, number, {"remarks": fitting} if fitting else {}, passing)
