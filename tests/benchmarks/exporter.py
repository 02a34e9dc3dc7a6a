"""Prometheus's blackbox exporter, asked to probe each host as Prometheus would ask it."""

import asyncio
import json
import shutil
import time

import aiohttp

from tests.benchmarks.measure import cpu_seconds, peak_megabytes, serving
from tests.benchmarks.pace import paced
from tests.support.servers import CARD, free_port

PROGRAM = shutil.which("prometheus-blackbox-exporter") or shutil.which("blackbox_exporter")
_WARM_UP = 200


async def _probe(port, urls, seconds):
    async def probe(url):
        async with session.get(f"http://127.0.0.1:{port}/probe", params={"module": "card", "target": url}) as reply:
            assert "\nprobe_success 1\n" in await reply.text(), url

    # Prometheus asks for gzip, which would cost the exporter more.
    async with aiohttp.ClientSession(headers={"Accept-Encoding": "identity"}) as session:
        await paced(probe, urls, seconds)


def probe_cost(hosts, interval, oauth):
    """The exporter's own CPU seconds a probe, its peak memory, and the requests that it made."""
    http = {"preferred_ip_protocol": "ip4", "fail_if_not_ssl": True}
    if oauth:
        http["oauth2"] = {"client_id": "watcher", "client_secret": "secret", "token_url": hosts.token_url}
    config, port, urls = hosts.folder / "blackbox.yml", free_port(), hosts.urls()
    config.write_text(json.dumps({"modules": {"card": {"prober": "http", "timeout": "10s", "http": http}}}))
    options = f"--config.file={config}", f"--web.listen-address=127.0.0.1:{port}", "--log.level=error"
    # It takes the root from SSL_CERT_FILE, as the engine does. As a `ca_file`, it would be read again for each probe.
    with serving(PROGRAM, *options, port=port, env=hosts.environment("")) as process:
        asyncio.run(_probe(port, urls[-_WARM_UP:], 0))
        time.sleep(0.1)
        logged, before = len(hosts.requests()), cpu_seconds(process.pid)
        asyncio.run(_probe(port, urls, interval))
        time.sleep(0.1)
        used, memory = cpu_seconds(process.pid) - before, peak_megabytes(process.pid)
    requests = hosts.requests()[logged:]
    assert sum(each.path == CARD and each.status == 200 for each in requests) == len(urls)
    return used / len(urls), memory, requests
