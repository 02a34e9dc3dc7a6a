"""The files of docs/nginx, with a real nginx, a real engine and an @a2a-js/sdk agent."""

import contextlib
import gzip
import hashlib
import json
import os
import shutil
import signal
import sys
import uuid
from pathlib import Path

import pytest

from cardwatch.cards.reader import read_card
from tests.benchmarks.measure import serving
from tests.support.commands import eventually
from tests.support.servers import CARD, free_port

RECIPE = Path(__file__).parents[2] / "docs" / "nginx"
MODULES = Path(os.environ.get("CARDWATCH_TEST_NODE_MODULES", "node_modules")).absolute()
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
V1 = {"a2a-version": "1.0"}

pytestmark = pytest.mark.skipif(
    not (NGINX and shutil.which("node") and (MODULES / "@a2a-js" / "sdk").is_dir()),
    reason="it needs nginx, and @a2a-js/sdk in CARDWATCH_TEST_NODE_MODULES",
)


def message(**members):
    return {"message": {"messageId": uuid.uuid4().hex, "role": "ROLE_USER", "parts": [{"text": "hello"}], **members}}


def call(method, params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}


class Host:
    """The agent, the sidecar and nginx. To start one again replaces it."""

    def __init__(self, folder, http):
        self.folder, self.http, self.processes = folder, http, {}
        self.ports = {name: free_port() for name in ("agent", "sidecar", "nginx", "engine")}
        self.url, self.listen = f"http://127.0.0.1:{self.ports['nginx']}", f"127.0.0.1:{self.ports['engine']}"

    def _start(self, name, *command, **environment):
        self.stop(name)
        running = serving(*command, port=self.ports[name], env=os.environ | environment, stderr=None)
        stack = contextlib.ExitStack()
        self.processes[name] = stack.enter_context(running), stack

    def stop(self, name):
        if name in self.processes:
            process, stack = self.processes.pop(name)
            process.kill()
            stack.close()

    def deploy(self, version, *skills):
        script = Path(__file__).with_name("a2a_js_agent.cjs")
        self._start("agent", "node", script, self.ports["agent"], self.url, version, *skills, NODE_PATH=str(MODULES))

    def start_sidecar(self):
        options = ("--app-dir", RECIPE, "--port", self.ports["sidecar"], "--no-access-log")
        environment = {"CARDWATCH_CARD": f"http://{self.listen}/desk", "XDG_CACHE_HOME": str(self.folder / "cache")}
        environment["CARDWATCH_AGENT"] = f"http://127.0.0.1:{self.ports['agent']}"
        self._start("sidecar", sys.executable, "-m", "uvicorn", "sidecar:app", *options, **environment)

    def start_nginx(self):
        site = (RECIPE / "agent.conf").read_text()
        for shown, name in ((" 8080;", "nginx"), (" 127.0.0.1:8423;", "sidecar"), ("127.0.0.1:3000;", "agent")):
            assert site.count(shown) == 1
            site = site.replace(shown.strip(), f"127.0.0.1:{self.ports[name]};")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = "".join(f"{kind}_temp_path {self.folder}/nginx;" for kind in kinds)
        user = "user root;" if os.getuid() == 0 else ""  # or the folder for large bodies would be given to nobody
        (self.folder / "nginx.conf").write_text(
            f"{user} daemon off; master_process off; pid {self.folder}/nginx.pid; error_log stderr; events {{}} "
            f"http {{ access_log off; {temporary} {site} }}"
        )
        self._start("nginx", NGINX, "-p", self.folder, "-c", self.folder / "nginx.conf")

    def card(self):
        return read_card(self.http.get(self.url + CARD).content)

    def is_signed(self):
        return bool(self.card().document.get("signatures"))

    def rpc(self, method, params):
        return self.http.post(f"{self.url}/rpc", json=call(method, params), headers=V1)

    def send(self, **members):
        return self.rpc("SendMessage", message(**members))

    def begin_task(self):
        return self.send().json()["result"]["task"]["id"]


@pytest.fixture
def host(tmp_path, http, cardwatch, registry):
    """Started before there is an engine, and then owned."""
    host = Host(tmp_path, http)
    try:
        host.deploy("1.0.0", "book", "quote")
        host.start_sidecar()
        host.start_nginx()
        assert not host.is_signed() and host.begin_task()
        host.engine = cardwatch.engine(listen=host.listen)
        cardwatch("own", host.url, "--name", "desk", "--new-key")
        eventually(host.is_signed)
        eventually(lambda: registry.owned.enforcement()["desk"].replicas == 1)
        yield host
    finally:
        for name in list(host.processes):
            host.stop(name)


def test_the_manual_shows_the_files_that_are_tested():
    page = RECIPE.with_suffix(".md").read_text()
    assert all((RECIPE / name).read_text() in page for name in ("agent.conf", "sidecar.py"))


def test_the_signed_card_is_served_and_follows_a_deploy(host, http, cardwatch, registry):
    reply = http.get(host.url + CARD)
    assert reply.content == http.get(f"http://{host.listen}/desk{CARD}").content
    assert http.get(host.url + CARD, headers={"if-none-match": reply.headers["etag"]}).status_code == 304
    assert http.get(host.url + CARD, headers={"cardwatch-source": "wrong"}).content == reply.content
    assert registry.owned.state("desk").app_path == CARD
    assert "no-store" in http.get(f"{host.url}/echo", headers={"cardwatch-source": "any"}).headers["cache-control"]

    kids = [key["kid"] for key in http.get(f"{host.url}/.well-known/jwks.json").json()["keys"]]
    assert kids == ["push", registry.owned.state("desk").keys[0].kid]

    host.deploy("1.1.0", "book", "quote", "refund")
    cardwatch("poll", code=None)
    eventually(lambda: host.card().version == "1.1.0", 60)
    assert host.is_signed() and cardwatch.json("alerts") == []


def test_new_work_is_refused_and_tasks_under_way_go_on(host, http, cardwatch, registry):
    def as_only_express_takes_it():
        packed = V1 | {"content-encoding": "gzip", "content-type": "application/json"}
        body = gzip.compress(json.dumps(call("SendMessage", message())).encode())
        return [
            http.post(f"{host.url}/rpc", content=body, headers=packed),
            http.post(f"{host.url}/rest/Message:Send", json=message(), headers=V1),
        ]

    continued, cancelled = host.begin_task(), host.begin_task()
    assert all("TASK_STATE" in each.text for each in as_only_express_takes_it())
    assert "enforced  by 1 replica" in cardwatch("degrade", "desk", "--reason", "failover").out
    assert not host.card().availability.available

    rpc, stream = host.send(), host.rpc("SendStreamingMessage", message())
    rest = http.post(f"{host.url}/rest/message:send", json=message(), headers=V1)
    large = host.send(parts=[{"text": "x" * 3_000_000}])
    for reply in (rpc, stream, rest, large, *as_only_express_takes_it()):
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "30")
        assert reply.json()["error"]["message"] == "Ferry Desk is unavailable: failover"
    assert (rpc.json()["id"], rest.json()["error"]["status"]) == (7, "UNAVAILABLE")
    eventually(lambda: registry.owned.enforcement()["desk"].refused == 6)

    assert host.rpc("GetTask", {"id": continued}).json()["result"]["id"] == continued
    assert http.get(f"{host.url}/rest/tasks/{continued}", headers=V1).json()["id"] == continued
    assert host.rpc("CancelTask", {"id": cancelled}).json()["result"]["status"]["state"] == "TASK_STATE_CANCELED"
    with http.stream("POST", f"{host.url}/rpc", json=call("SubscribeToTask", {"id": continued}), headers=V1) as reply:
        events = (json.loads(line[5:]) for line in reply.iter_lines() if line.startswith("data:"))
        assert next(events)["result"]["task"]["id"] == continued  # while the stream is still open
        assert host.send(taskId=continued).json()["result"]["task"]["status"]["state"] == "TASK_STATE_COMPLETED"
        assert "TASK_STATE_COMPLETED" in str(list(events))

    cardwatch("restore", "desk")
    eventually(lambda: host.send().status_code == 200)


def test_a_withdrawn_skill_and_a_lowered_limit(host, http, cardwatch):
    def as_only_express_reads_it():
        plain = json.dumps(call("SendMessage", message(metadata={"skillId": "book"}))).encode()
        brotli = ((len(plain) - 1) << 4 | 1 << 20).to_bytes(3, "little") + plain + b"\x03"  # one stored block
        ways = [
            (brotli, {"content-encoding": "br"}),
            (gzip.compress(b"") + gzip.compress(plain), {"content-encoding": "gzip"}),
            (plain.replace(b"book", b"+AGI-ook"), {"content-type": "application/json; charset=utf-7"}),
            (b'{"n": %b, %b' % (b"1" * 5000, plain[1:]), {}),
        ]
        headers = V1 | {"content-type": "application/json"}
        return [http.post(f"{host.url}/rpc", content=body, headers=headers | more) for body, more in ways]

    assert ["TASK_STATE" in each.text for each in as_only_express_reads_it()] == [True] * 4
    cardwatch("degrade", "desk", "--skill", "book")
    assert [each.status_code for each in as_only_express_reads_it()] == [503] * 4
    assert [skill["id"] for skill in host.card().document["skills"]] == ["quote"]
    assert [host.send(metadata={"skillId": each}).status_code for each in ("book", "quote")] == [503, 200]

    cardwatch("degrade", "desk", "--replace", "--calls-per-minute", "2")
    replies = [host.send() for _ in range(3)]
    assert [each.status_code for each in replies] == [200, 200, 429] and int(replies[-1].headers["retry-after"]) > 0


def test_other_requests_arrive_unchanged_whatever_becomes_of_the_sidecar(host, http, cardwatch):
    def check():
        for method, size in (("GET", 0), ("POST", 100), ("POST", 3_000_000), ("PUT", 100_000)):
            body, headers = os.urandom(size), {"authorization": "Bearer mine", "cardwatch-source": "secret"}
            seen = http.request(method, f"{host.url}/echo?a=%2F+b", content=body, headers=headers).json()
            assert (seen["method"], seen["url"]) == (method, "/echo?a=%2F+b")
            assert seen["sha256"] == hashlib.sha256(body).hexdigest()
            assert seen["headers"]["authorization"] == "Bearer mine" and "cardwatch-source" not in seen["headers"]
        assert http.get(f"{host.url}/nowhere").status_code == 404

    check()
    cardwatch("degrade", "desk")
    check()
    host.processes["sidecar"][0].send_signal(signal.SIGSTOP)
    assert host.begin_task()
    host.stop("sidecar")
    check()
    assert host.begin_task() and not host.is_signed()


def test_with_the_engine_dead_all_restarts_as_last_told_and_a_timed_degrade_ends(host, cardwatch):
    cardwatch("degrade", "desk", "--for", "12s")
    host.engine.kill()
    host.engine.wait()
    assert host.send().status_code == 503
    host.start_sidecar()
    host.start_nginx()
    refused = host.send()
    assert refused.status_code == 503 and int(refused.headers["retry-after"]) <= 12
    eventually(lambda: host.send().status_code == 200)
    assert host.card().availability.available and host.is_signed()
