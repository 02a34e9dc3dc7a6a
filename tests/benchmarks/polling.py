"""One sweep of 10,000 cards on 500 TLS origins, as whole processes."""

import json
import sys
from pathlib import Path

from cardwatch import Registry
from tests.benchmarks.fleet import served_fleet
from tests.benchmarks.measure import CARDWATCH, alternative, beside, process_seconds, report

PEERS = 10_000


def _urlwatch_seconds(fleet, env):
    """It makes a connection for each job, so a fifth of the fleet, less its start, gives its time for the whole."""
    jobs = fleet.folder / "urls.yaml"
    jobs.write_text("\n---\n".join(f"url: {fleet.url(peer)}" for peer in range(PEERS // 5)))
    files = ["--urls", jobs, "--cache", fleet.folder / "cache.db", "--config", fleet.folder / "urlwatch.yaml"]
    command = [Path(sys.executable).with_name("urlwatch"), *files]
    env = env | {"REQUESTS_CA_BUNDLE": str(fleet.ca), "HOME": str(fleet.folder)}
    process_seconds(*command, env=env)  # its first run fills its cache
    start = process_seconds(*command, "--list", env=env)
    return start + 5 * (process_seconds(*command, env=env) - start)


def run(folder):
    with served_fleet(folder) as fleet:
        home = folder / "home"
        env = fleet.environment(home)
        importing, first = fleet.enrol(home, PEERS)
        unchanged = process_seconds(CARDWATCH, "poll", env=env, runs=5)
        with Registry(home) as registry:
            assert {(agent.status, agent.revision) for agent in registry.agents.all()} == {("ok", 1)}
            etags = {target.url: target.etag for target in registry.store.polls.unpaused_targets()}
        (folder / "etags.json").write_text(json.dumps(etags))
        bare = process_seconds(*alternative("aiohttp_loop"), folder / "etags.json", env=env, runs=5)
        report("import of 10,000 addresses", importing)
        beside("poll, 10,000 unchanged cards", unchanged, "a bare aiohttp loop", bare)
        resolver = process_seconds(*alternative("resolver_loop"), fleet.url_list(PEERS), env=env)
        beside("poll, 10,000 unchanged cards", unchanged, "the a2a-sdk resolver", resolver)
        untuned = process_seconds(*alternative("resolver_loop"), fleet.url_list(PEERS), "as-is", env=env)
        beside("poll, 10,000 unchanged cards", unchanged, "the resolver on the system's preferred curve", untuned)
        beside("first sweep: read, lint, index, store", first, "the a2a-sdk resolver", resolver)
        beside(
            "poll, 10,000 unchanged cards",
            unchanged,
            "urlwatch, scaled from a fifth, on the system's preferred curve",
            _urlwatch_seconds(fleet, env),
        )
