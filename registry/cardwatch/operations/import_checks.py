"""Naming the imported needs that their peers cannot meet, while the person who wrote them is still there."""

from cardwatch.cards.model import Card
from cardwatch.changes.need_problems import lacks_skill, problems_of
from cardwatch.errors import Note
from cardwatch.operations.context import Operations
from cardwatch.operations.entries import Contents
from cardwatch.operations.import_merge import Imported
from cardwatch.store.agents import PEER

_MOST_ASKED = 200


class NeedChecks(Operations):
    def _cards(self, names: set[str], new: set[str]) -> dict[str, Card]:
        agents = [agent for agent in map(self._store.agents.find, sorted(names)) if agent]
        stored = {agent.name: self._store.revisions.load(agent.id, agent.revision or 0) for agent in agents}
        cards = {name: revision.card for name, revision in stored.items() if revision}
        unseen = [each for each in agents if each.name in new and each.name not in cards and each.kind == PEER]
        if asked := [peer for peer in unseen if not peer.settings.paused][:_MOST_ASKED]:
            from cardwatch.watch.first_look import cards_that_come_quickly

            cards |= self._context.online(lambda fetcher: cards_that_come_quickly(fetcher, asked))
        return cards

    def name_broken(self, contents: Contents, result: Imported, *, fetch: bool) -> None:
        """A new need of a skill that is not there is a problem of the file. Any other broken need earns a remark."""
        refused = {problem.text.partition(":")[0] for problem in result.problems}
        needs = [(place, need) for place, need in contents.needs if place not in refused]
        new = {(need.agent, need.peer, need.skill) for need in result.declared if need.skill}
        cards = self._cards({need.peer for _, need in needs}, {peer for _, peer, _ in new if fetch})
        for place, need in needs:
            if (card := cards.get(need.peer)) and (problems := problems_of(need, card)):
                is_slip = lacks_skill(need, card) and (need.agent, need.peer, need.skill) in new
                (result.problems if is_slip else result.remarks).append(Note(f"{place}: {'; '.join(problems)}"))
