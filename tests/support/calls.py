"""A capability-list agent on a test site, whose answers a test chooses."""

import json
import threading
import urllib.error
import urllib.request

from tests.support.cards import arguments, capability_list
from tests.support.servers import Page, as_bytes

TASKS = "/tasks"
TAKES = arguments("seats", seats={"type": "integer", "minimum": 1, "maximum": 9})
RETURNS = arguments("ticket", ticket={"type": "string"})
TICKET = {"ticket": "T-1"}


def post(url, body):
    """The status of the reply."""
    try:
        with urllib.request.urlopen(url, as_bytes(body), timeout=20) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


class Desk:
    """Watched as `ferries`, with the one skill `book`."""

    def __init__(self, site, registry):
        self.site, self._registry = site, registry
        self.answer({"status": "completed", "result": TICKET})

    def card(self, endpoint=None, **skill):
        book = {"id": "book", "description": "Books.", "mode": "sync", **skill}
        return capability_list(book, endpoint=endpoint or self.site.url + TASKS)

    def publish(self, card=None, settings=None, **skill):
        self.site.put(card or self.card(**skill))
        if self._registry.store.agents.find("ferries"):
            self._registry.peers.poll()
        else:
            self._registry.peers.add(self.site.url, "ferries", settings)

    def answer(self, body, status=200, **headers):
        self.site.pages[TASKS] = Page(as_bytes(body), status, headers)

    def call_back(self, work):
        """Accept each task, and run work(callback URL) beside it. Returns the threads that do."""
        threads = []

        def accept(request, _):
            task = json.loads(request.body)
            threads.append(threading.Thread(target=work, args=(task["callbackUrl"],)))
            threads[-1].start()
            return Page(as_bytes({"taskId": task["taskId"], "status": "accepted"}), 202)

        self.site.pages[TASKS] = accept
        return threads

    @property
    def calls(self):
        return self.site.requests_for(TASKS)

    def prepare(self, value=None, **options):
        return self._registry.calls.prepare("ferries", "book", value or {"seats": 2}, **options)

    def call(self, value=None, **options):
        return self._registry.calls.send(self.prepare(value, **options))
