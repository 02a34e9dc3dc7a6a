import pytest

from cardwatch.store.settings import Settings
from tests.support.servers import CARD


class Peer:
    """One watched peer on a real server, stepped through revisions."""

    def __init__(self, registry, site, name="ferries"):
        self.registry, self.site, self.name = registry, site, name

    def start(self, document, **settings):
        self.registry.peers.add(self.site.put(document), self.name, Settings(**settings))
        return self

    def serve(self, document, path=CARD, **options):
        """Publish, poll, and return the rules of the open alerts."""
        self.site.put(document, path, **options)
        return self.poll()

    def poll(self, times=1):
        for _ in range(times):
            self.registry.peers.poll([self.name])
        return sorted(alert.change.rule for alert in self.alerts)

    @property
    def alerts(self):
        return self.registry.alerts.inbox()

    @property
    def agent(self):
        return self.registry.agents.get(self.name)

    @property
    def history(self):
        return self.registry.agents.history(self.name)

    def accept(self, revision=None, **options):
        self.registry.alerts.accept(self.name, revision, **options)
        return sorted(alert.change.rule for alert in self.alerts)


@pytest.fixture
def peer(registry, site):
    return Peer(registry, site)


@pytest.fixture
def sent(registry):
    """The messages that wait for a channel with the default routing."""
    channel = registry.notifications.add("http://127.0.0.1:9/never-contacted")
    return lambda: [letter.message for letter in registry.store.outbox.least_tried_after(channel.id, 0, 1000)]
