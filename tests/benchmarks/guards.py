"""Guards: many of them on an engine that polls a large fleet, and the cost of one for each call."""

import asyncio
import time
from collections import Counter

import aiohttp
from a2a.client import ClientConfig, ClientFactory

from cardwatch import Registry
from cardwatch.publish.state import Degrade, Publishing
from cardwatch.system.open_files import raise_file_limit
from cardwatch.times import MINUTE
from cardwatch_agent import guard
from tests.agent.standins import card_for, message
from tests.benchmarks.engine import spread_schedule, worst_lateness
from tests.benchmarks.fleet import served_fleet
from tests.benchmarks.measure import CARDWATCH, cpu_seconds, peak_megabytes, percentile, report, serving
from tests.support.cards import card_v1, save
from tests.support.servers import free_port


class _Guards:
    """They speak the protocol on one event loop, since a thousand real ones would each take a thread."""

    def __init__(self, session):
        self._session, self.heard, self.statuses = session, {}, Counter()

    async def follow(self, number, headers):
        version = ""
        while True:
            query = {"version": version, "wait": 25 if version else 0}
            async with self._session.get("/v1/routes", params=query, headers=headers) as reply:
                self.statuses[reply.status] += 1
                if reply.status == 200:
                    version, self.heard[number] = (await reply.json())["version"], time.perf_counter()
                elif reply.status != 204:
                    await asyncio.sleep(1)

    async def report(self, number, headers):
        await asyncio.sleep(number % 300 / 10)
        while True:
            endpoints = (f"https://a{number * 10 + each}.harbour.test/a2a" for each in range(10))
            calls = [{"endpoint": each, "count": 5, "last": time.time()} for each in endpoints]
            usage = {"protocol": 1, "agent": f"caller-{number}", "calls": calls}
            async with self._session.post("/v1/usage", json=usage, headers=headers) as reply:
                self.statuses[reply.status] += 1
            await asyncio.sleep(30)

    async def delays(self, change):
        """From the end of the change until each guard has it."""
        count, self.heard = len(self.heard), {}
        changed = await asyncio.to_thread(lambda: (change(), time.perf_counter())[1])
        while len(self.heard) < count:
            await asyncio.sleep(0.01)
        return [max(at - changed, 0.0) for at in self.heard.values()]


async def _load(url, registry, secrets, pid, duration):
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4)) as session:
        guards = _Guards(session)
        tasks = [
            asyncio.create_task(work(number, {"authorization": f"Bearer {secret}"}))
            for number, secret in enumerate(secrets)
            for work in (guards.follow, guards.report)
        ]
        while len(guards.heard) < len(secrets):
            await asyncio.sleep(0.1)
        report("first start with the API: engine CPU until all have routes", cpu_seconds(pid))
        before = cpu_seconds(pid)
        late = await asyncio.to_thread(worst_lateness, registry, duration)
        share = (cpu_seconds(pid) - before) / duration
        delays = await guards.delays(
            lambda: registry.owned.degrade([registry.owned.preview_degrade("desk", Degrade())])
        )
        assert not any(task.done() for task in tasks)
        for task in tasks:
            task.cancel()
    note = f"{share:.0%} of a core, {peak_megabytes(pid)} MB at the peak, answers {dict(guards.statuses)}"
    report(f"{len(secrets):,} guards while polling: worst lateness of a poll", late, note)
    report("from a degrade to the median guard", percentile(delays, 0.5), f"{max(delays) * 1000:.0f} ms to the last")


async def _cost_of_a_call(url, secret, calls=20_000):
    made = guard("caller-0", engine=url, token=secret)
    client = ClientFactory(ClientConfig()).create(card_for("https://a1.harbour.test"))
    request, started = message(skillId="book"), time.thread_time()
    for _ in range(calls):
        await client._transport.choose(request, "", sends=True)
    report("the guard's decision and count for one call", f"{(time.thread_time() - started) / calls * 1e6:.1f} µs")
    made.close()


def run(folder, peers=10_000, guards=1000, duration=MINUTE):
    raise_file_limit()
    home, port = folder / "home", free_port()
    with served_fleet(folder, cards=peers) as fleet, Registry(home) as registry:
        fleet.enrol(home, peers)
        registry.owned.own("desk", Publishing(str(save(folder / "desk.json", card_v1()))))
        secrets = [registry.tokens.new(f"caller-{number}")[1] for number in range(guards)]
        spread_schedule(registry, MINUTE)
        command = CARDWATCH, "run", "--listen", "127.0.0.1:0", "--api-listen", f"127.0.0.1:{port}"
        with serving(*command, port=port, env=fleet.environment(home)) as engine:
            asyncio.run(_load(f"http://127.0.0.1:{port}", registry, secrets, engine.pid, duration))
            asyncio.run(_cost_of_a_call(f"http://127.0.0.1:{port}", secrets[0]))
