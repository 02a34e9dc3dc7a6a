"""Adding, routing and testing channels, and keeping their URLs secret."""

import base64
import hashlib
import hmac
import logging
import subprocess
import sys
from logging.handlers import BufferingHandler

import pytest

from cardwatch import Registry
from cardwatch.errors import Refused
from tests.support.cards import card_v1
from tests.support.receivers import TOKEN, Hook, break_card, watch


def poll(registry):
    registry.peers.poll()
    return registry.notifications.deliver()


def test_a_revision_is_one_signed_message_and_its_undoing_another(cardwatch, registry, site, hook, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "shared words")
    cardwatch("notify", "add", hook.url, "--secret", "env:HOOK_SECRET")
    monkeypatch.delenv("HOOK_SECRET")
    watch(cardwatch, site, "ferries")
    site.put(card_v1("refund"), "/ferries.json")
    poll(registry)
    site.put(card_v1("book", "cancel", "refund"), "/ferries.json")
    poll(registry)

    alert, recovery = hook.received
    assert (alert["event"], alert["agent"], alert["level"]) == ("alert", "ferries", "breaking")
    assert [each["rule"] for each in alert["alerts"]] == ["skill-removed"] * 2
    assert recovery["event"] == "recovery"
    assert {each["id"] for each in recovery["recovered"]} == {each["id"] for each in alert["alerts"]}
    request = hook.site.requests[0]
    signature = hmac.new(b"shared words", request.body, hashlib.sha256).hexdigest()
    assert request.headers["x-cardwatch-signature"] == f"sha256={signature}"
    assert (request.headers["x-cardwatch-id"], request.headers["content-type"]) == (alert["id"], "application/json")


def test_channels_are_chosen_by_level_and_label(cardwatch, registry, site):
    routes = {"default": (), "security": ("--level", "security"), "all": ("--level", "operational")}
    hooks = {name: Hook(site, f"/{name}") for name in (*routes, "paying")}
    for name, options in (routes | {"paying": ("--label", "pay")}).items():
        cardwatch("notify", "add", hooks[name].url, *options)
    watch(cardwatch, site, "bank", "--label", "pay")
    watch(cardwatch, site, "ferries")
    watch(cardwatch, site, "weather")
    break_card(site, "bank")
    break_card(site, "ferries")
    del site.pages["/weather.json"]
    for _ in range(3):
        poll(registry)
    assert {name: sorted(each.agents) for name, each in hooks.items()} == {
        "default": ["bank", "ferries"],
        "security": [],
        "all": ["bank", "ferries", "weather"],
        "paying": ["bank"],
    }


def test_a_sample_reports_each_channel_and_is_never_queued(cardwatch, hook, site):
    cardwatch("notify", "add", hook.url.replace("://", "://me:p%40ss@"))
    cardwatch("notify", "add", f"{site.url}/nowhere", "--name", "old relay")
    result = cardwatch("notify", "test", code=2)
    assert result.out == "channel 1 (webhook at 127.0.0.1): sent\n"
    assert result.err == "cardwatch: channel 2 (old relay): it answered HTTP 404 Not Found\n"
    assert hook.received[0]["event"] == "test"
    assert base64.b64decode(hook.site.requests[0].headers["authorization"].removeprefix("Basic ")) == b"me:p@ss"
    assert [each["waiting"] for each in cardwatch.json("notify", "list")] == [0, 0]
    cardwatch("notify", "test", 1)


def test_adding_twice_makes_one_channel_and_removing_deletes_its_url(cardwatch, hook, home):
    assert cardwatch.json("notify", "add", hook.url) == cardwatch.json("notify", "add", f" {hook.url}\n")
    (file,) = (home / "keys").iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
    cardwatch("notify", "remove", 1)
    assert not file.exists()
    assert cardwatch.json("notify", "list") == []
    assert "no channel 1" in cardwatch("notify", "remove", 1, code=2).err
    assert "notify add" in cardwatch("notify", "test", code=2).err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([f"http://127.0.0.1:99999/{TOKEN}"], "not a valid http(s) URL"),
        ([f"http://[{TOKEN}"], "not a valid http(s) URL"),
        ([f"https:///{TOKEN}"], "not a valid http(s) URL"),
        ([f"http://127.0.0.1/\n{TOKEN}"], "one line"),
        ([f"slak://{TOKEN}"], "apprise URL"),
        ([f"hooks.test/{TOKEN}"], "apprise URL"),
        ([""], "apprise URL"),
        (["env:NOT_SET_HERE"], "env:NOT_SET_HERE is not set"),
        ([f"json://127.0.0.1/{TOKEN}", "--secret", TOKEN], "only a JSON webhook is signed"),
        ([f"http://127.0.0.1/{TOKEN}", "--level", "braking"], "did you mean 'breaking'"),
    ],
)
def test_bad_input_is_named_without_repeating_the_url(cardwatch, home, arguments, cause):
    error = cardwatch("notify", "add", *arguments, code=2).err
    assert cause in error
    assert TOKEN not in error
    assert not list(home.glob("keys/*"))


def test_a_token_in_the_host_name_is_not_shown(cardwatch):
    assert cardwatch.json("notify", "add", f"https://{TOKEN}.in.relay.test/")[0]["display"] == "webhook at …relay.test"


def test_no_failure_puts_a_url_or_secret_anywhere_but_keys(
    cardwatch, registry, site, make_site, tmp_path, caplog, monkeypatch
):
    def echo_as_garbage(request, handler):
        handler.wfile.write(f"{request.path}\r\n\r\n".encode())

    closed = make_site()
    closed.stop()
    site.pages[f"/garbage/{TOKEN}"] = echo_as_garbage
    site.pages[f"/silent/{TOKEN}"] = lambda *_: None
    site.put(TOKEN.encode(), f"/error/{TOKEN}", status=500)
    site.redirect(f"/moved/{TOKEN}", f"/elsewhere/{TOKEN}")
    urls = [f"{site.url}/{path}/{TOKEN}" for path in ("garbage", "silent", "error", "moved")]
    urls += [f"{closed.url}/{TOKEN}", f"{site.url.replace('http://', f'https://me:{TOKEN}@')}/{TOKEN}"]
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "apprise")
    hosts_log = BufferingHandler(100_000)
    monkeypatch.setattr(logging.root, "handlers", [hosts_log])
    results = [cardwatch("notify", "add", url, "--secret", f"{TOKEN}-2") for url in urls]
    results += [cardwatch("notify", "add", url.replace("http", "json", 1)) for url in urls[:5]]
    watch(cardwatch, site, "ferries")
    break_card(site, "ferries")

    assert len(poll(registry)) == len(results)
    results += [cardwatch("notify", "test", code=2), cardwatch("notify", "list"), cardwatch("notify", "list", "--json")]
    results.append(cardwatch("backup", tmp_path / "copy.db"))
    assert TOKEN not in repr(results) + repr([vars(each) for each in hosts_log.buffer])
    assert "notify-failed" in [each.msg for each in hosts_log.buffer]
    holders = {file.parent for file in tmp_path.rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()}
    assert holders == {registry.home.keys}


def test_a_read_only_registry_sends_and_stores_nothing(cardwatch, home, hook):
    cardwatch("notify", "add", hook.url)
    with Registry(home, read_only=True) as registry:
        for act in (registry.notifications.test, lambda: registry.notifications.add(hook.url + "2")):
            with pytest.raises(Refused):
                act()
    assert (hook.tried, len(list(home.glob("keys/*")))) == ([], 1)


def test_an_empty_outbox_loads_no_way_of_sending(cardwatch, hook):
    cardwatch("notify", "add", hook.url)
    script = """import sys, cardwatch
cardwatch.Registry().notifications.deliver()
print({"aiohttp", "apprise", "filelock", "httpx"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
