"""Our storefront keeps calling our checkout, whose replicas enforce a degrade."""

import contextlib
import logging
import os
import threading
import time
import uuid

import httpx

from cardwatch.errors import CardwatchError
from cardwatch.registry import Registry
from cardwatch_agent import Published
from cardwatch_tui.demo.cards import ENDPOINT_PATH
from cardwatch_tui.demo.cast import BASKET, CALLED, CALLED_SKILL, CALLER
from cardwatch_tui.demo.hosting import Host

CONFIG = 'api_listen = "127.0.0.1:0"\n'
_REPLICAS = 2
_PAUSE = 0.4
_REPORT_EVERY = 5.0

logging.getLogger("cardwatch_agent").addHandler(logging.NullHandler())  # or it would write over the dashboard


class Traffic:
    """A plain client, which reads no card. It reports its calls as a guard would, since a guard needs a2a-sdk."""

    def __init__(self, host: Host, registry: Registry) -> None:
        self._host, self._registry = host, registry
        self._endpoint = host.url(CALLED) + ENDPOINT_PATH
        self._token = registry.tokens.new(CALLER)[1]
        self._engine = ""
        self._replicas: list[Published] = []
        self._unreported, self._next_report = 0, 0.0

    def run(self, over: threading.Event) -> None:
        with httpx.Client(transport=httpx.HTTPTransport(verify=False), timeout=2) as client:  # it is all plain HTTP
            while not over.wait(_PAUSE):
                with contextlib.suppress(httpx.HTTPError, CardwatchError):  # the engine may go, or the card be removed
                    self._step(client)
        self._stop_replicas()

    def _step(self, client: httpx.Client) -> None:
        engine = self._registry.engine().address
        if not engine:
            return
        if engine != self._engine:
            self._deploy(engine, client)
        self._call(client)
        if time.monotonic() >= self._next_report:
            self._report(client)

    def _stop_replicas(self) -> None:
        for replica in self._replicas:
            replica.stop_following()

    def _deploy(self, engine: str, client: httpx.Client) -> None:
        """Each engine has a port of its own. No cache can be written under the null device, so none is left behind."""
        self._stop_replicas()
        self._engine, url = engine, f"http://{engine}/{CALLED}"
        self._replicas = [Published(self._host.app, url, cache_dir=os.devnull) for _ in range(_REPLICAS)]
        self._host.balance(CALLED, self._replicas)
        for _ in self._replicas:  # a replica follows the card from its first request
            self._call(client)
        self._registry.owned.poll([CALLED])

    def _call(self, client: httpx.Client) -> None:
        message = {
            "messageId": str(uuid.uuid4()),
            "role": "ROLE_USER",
            "parts": [{"data": BASKET}],
            "metadata": {"skillId": CALLED_SKILL},
        }
        request = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
        client.post(self._endpoint, json=request, headers={"authorization": f"Bearer {self._host.token}"})
        self._unreported += 1

    def _report(self, client: httpx.Client) -> None:
        if not (api := self._registry.engine().api_address):
            return
        calls = {"endpoint": self._endpoint, "skill": CALLED_SKILL, "count": self._unreported, "last": time.time()}
        version = self._host.agents[CALLED].version
        usage = {"protocol": 1, "agent": CALLER, "calls": [calls | {"tenant": "", "card_version": version}]}
        headers = {"authorization": f"Bearer {self._token}"}
        if client.post(f"http://{api}/v1/usage", json=usage, headers=headers).is_success:
            self._unreported, self._next_report = 0, time.monotonic() + _REPORT_EVERY
