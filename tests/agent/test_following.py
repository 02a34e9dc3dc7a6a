"""An engine that is dead, slow or talks nonsense, and processes that restart or fork."""

import asyncio
import errno
import json
import os
import socket
import subprocess
import sys
import tempfile
import time

import httpx
import pytest
from starlette.responses import JSONResponse

from cardwatch_agent import Published, follower
from tests.agent.standins import CARD, eventually, phase, refusal

OWN, DEGRADED, WELL = {"name": "own"}, {"name": "degraded"}, {"name": "well"}


@pytest.fixture
def replica(engine):
    made = []

    def start(url=engine.url, **options):
        made.append(Published(JSONResponse(OWN), f"{url}/ferry", **options))
        return httpx.AsyncClient(transport=httpx.ASGITransport(made[-1]), base_url="http://agent.test")

    yield start
    for each in made:
        each.stop_following()


async def state(http):
    return (await http.get(CARD)).json(), (await http.post("/", json={"method": "SendMessage"})).status_code


@pytest.mark.parametrize("ahead", [-3600, 3600])
async def test_a_timed_degrade_survives_a_restart_and_ends_with_the_engine_dead(engine, replica, monkeypatch, ahead):
    engine.set(ahead=ahead)
    end = engine.now() + 100
    engine.publish(phase(DEGRADED, end, unavailable=refusal(until=end)), phase(WELL), followed=False)
    first = replica()
    await state(first)
    engine.publish(*engine.answer["phases"])
    engine.kill()
    for http in (first, second := replica()):
        assert await state(http) == (DEGRADED, 503)
        assert 60 < int((await http.post("/message:send")).headers["retry-after"]) <= 101
    later = time.time() + 101
    monkeypatch.setattr(time, "time", lambda: later)
    assert [await state(first), await state(second)] == [(WELL, 200)] * 2


def _answer(**members):
    return lambda handler: handler.reply(200, json.dumps({"protocol": 1, "version": "bad", **members}).encode())


def _trickle(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n")
    while not handler.server.dead:
        handler.wfile.write(b" ")
        time.sleep(0.02)


async def test_nonsense_changes_nothing(engine, replica, monkeypatch, caplog):
    for name, value in {"LAST_RETRY": 0.01, "TIME_LIMIT": 0.3, "MAX_ANSWER": 200_000}.items():
        monkeypatch.setattr(follower, name, value)
    http = replica()
    await state(http)
    engine.publish(phase(DEGRADED, unavailable=refusal()))
    split = phase(WELL)
    split["documents"][0]["headers"] = {"link": "a\r\nset-cookie: b"}
    for fault in [
        lambda handler: handler.reply(404),
        lambda handler: handler.reply(200, b"<html>"),
        lambda handler: handler.reply(200, b"[" * 100_000),
        _answer(),
        _answer(phases=[], protocol=2),
        _answer(phases=[], version="a\nb"),
        _answer(phases=[], padding="x" * 300_000),
        _answer(phases=[split]),
        _answer(phases=[phase(WELL, until=float("nan"))]),
        _answer(phases=[phase(WELL, unavailable=refusal(200))]),
        _answer(phases=[phase(WELL, limit=refusal(429, per_minute=0, burst=1))]),
        _trickle,
    ]:
        engine.set(fault=fault, polls=[])
        eventually(lambda: len(engine.polls) >= 2)
        assert await state(http) == (DEGRADED, 503)
    assert caplog.text.count("Its last answer still holds") == 1
    engine.set(fault=None)
    engine.publish(phase(WELL))
    assert await state(http) == (WELL, 200)


@pytest.mark.parametrize("listens", [False, True])
async def test_an_agent_starts_with_no_engine(replica, monkeypatch, caplog, listens):
    monkeypatch.setattr(follower, "START_WAIT", 0.05)
    monkeypatch.setattr(follower, "TIME_LIMIT", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        http = replica(f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert await asyncio.gather(state(http), state(http)) == [(OWN, 200)] * 2
        eventually(lambda: "own card is served" in caplog.text)


@pytest.mark.parametrize("harm", ["writable", "link", "damaged", "disowned"])
async def test_a_cache_that_cannot_be_trusted_is_not_used(engine, replica, cache_home, tmp_path, harm):
    await state(replica())
    engine.publish(phase(DEGRADED, unavailable=refusal()))
    [file] = cache_home.iterdir()
    assert (file.stat().st_mode & 0o777, cache_home.stat().st_mode & 0o777) == (0o600, 0o700)
    if harm == "writable":
        file.chmod(0o666)
    elif harm == "link":
        file.symlink_to(file.rename(tmp_path / "elsewhere"))
    elif harm == "damaged":
        file.write_bytes(file.read_bytes()[:-9])
    else:
        engine.publish()
    engine.kill()
    assert await state(replica()) == (OWN, 200)


async def test_a_cache_folder_that_cannot_be_written(engine, replica, tmp_path, monkeypatch, caplog):
    (tmp_path / "cache").write_text("not a folder")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    await state(nowhere := replica(cache_dir=tmp_path / "cache"))
    engine.publish(phase(WELL))
    assert await state(nowhere) == (WELL, 200) and caplog.text.count("writable cache_dir") == 1
    await state(replica())
    eventually(lambda: len({each["replica"] for each in engine.polls if each["version"] == engine.version}) == 2)
    engine.kill()
    assert await state(replica()) == (WELL, 200)  # from the temporary folder


async def test_a_full_disk_brings_back_no_old_degrade_and_the_answer_is_kept_once_there_is_room(
    engine, replica, tmp_path, monkeypatch
):
    def no_room(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(follower, "WAIT", 1)
    await state(replica(cache_dir=tmp_path))
    engine.publish(phase(DEGRADED, unavailable=refusal()))
    with monkeypatch.context() as full:
        full.setattr(tempfile, "mkstemp", no_room)
        engine.publish(phase(WELL))
        assert not list(tmp_path.iterdir())
    eventually(lambda: any(b"well" in each.read_bytes() for each in tmp_path.glob("[0-9a-f]" * 32)))
    engine.kill()
    assert await state(replica(cache_dir=tmp_path)) == (WELL, 200)


FORKS = """
import asyncio, os, sys
from cardwatch_agent import Published

assert not {"a2a", "cardwatch"} & sys.modules.keys()

async def nothing(*_): pass

app = Published(nothing, sys.argv[1])
asyncio.run(app({"type": "lifespan"}, nothing, nothing))
if os.fork():
    os.wait()
else:
    asyncio.run(app({"type": "lifespan"}, nothing, nothing))
    sys.stdin.read()
    os._exit(0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
def test_the_child_of_a_fork_is_a_replica_of_its_own(engine):
    with subprocess.Popen([sys.executable, "-c", FORKS, f"{engine.url}/ferry"], stdin=subprocess.PIPE) as process:
        eventually(lambda: len({each["replica"] for each in engine.polls}) == 2)
        engine.publish(phase(WELL))
        eventually(lambda: len({each["replica"] for each in engine.polls if each["version"] == engine.version}) == 2)
    assert process.returncode == 0
