"""At least once, in order, and with nothing blocked for ever."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cardwatch.errors import StoreError
from cardwatch.net.fetch import Fetcher
from cardwatch.watch.notify.sender import Sender
from tests.support.receivers import Hook
from tests.support.servers import Page


@pytest.fixture
def post(registry, hook):
    """Queues a message for each name, on every channel."""
    registry.notifications.add(hook.url)

    def post(names):
        for name in names:
            for channel in registry.store.outbox.channels():
                registry.store.outbox.post(channel.id, {"id": f"id-{name}", "agent": name})

    return post


class Clock:
    def __init__(self):
        self.now = time.time()

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def sender(registry, clock):
    async with Fetcher(clock=clock) as fetcher:
        sender = Sender(registry.store.outbox, registry.home.keys, fetcher)
        yield sender
        await sender.stop()


@pytest.mark.parametrize("outage", [500, 503, 429, 404, None])
@pytest.mark.parametrize("rounds", [1, 12])
def test_a_receiver_that_was_down_gets_everything_in_order(registry, hook, post, outage, rounds):
    post("abcde")
    hook.answer = outage
    for _ in range(rounds):
        (failing,) = registry.notifications.deliver()
    assert failing.waiting == 5
    hook.answer = 200
    assert registry.notifications.deliver() == []
    assert hook.agents == list("abcde")
    assert {message["id"] for message in hook.tried if message["agent"] == "a"} == {"id-a"}


@pytest.mark.parametrize(("refusal", "rounds"), [(400, 3), (413, 3), (500, 10), (None, 10)])
async def test_a_refused_message_is_passed_kept_and_retried(registry, hook, post, sender, clock, refusal, rounds):
    post("abcd")
    hook.answer = lambda message: refusal if message["agent"] == "b" else 200
    for _ in range(rounds):
        assert hook.agents in ([], ["a"])
        (failing,) = await asyncio.to_thread(registry.notifications.deliver)
    assert (hook.agents, failing.waiting) == (list("acd"), 1)
    post("e")
    await asyncio.to_thread(registry.notifications.deliver)
    hook.answer = 200
    clock.now += 1000
    await sender.deliver_once()
    assert [(each.waiting, each.problem) for each in registry.notifications.channels()] == [(0, "")]
    assert hook.agents == list("acdeb")


def test_a_run_of_refused_messages_is_passed_too_and_can_be_discarded(cardwatch, registry, hook, post):
    post("ABCDEFGHyz")
    hook.answer = lambda message: 400 if message["agent"].isupper() else 200
    for _ in range(5):
        registry.notifications.deliver()
    assert hook.agents == ["y", "z"]
    assert cardwatch("notify", "discard", 1).out == "discarded 8 messages\n"
    assert registry.notifications.deliver() == []


def test_commands_at_once_send_each_message_once(registry, hook, post):
    post("abcdefgh")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: registry.notifications.deliver(), range(3)))
    assert hook.agents == list("abcdefgh")


def test_a_lost_url_is_named_and_its_messages_wait_for_it(registry, hook, post, tmp_path):
    post("a")
    (file,) = registry.home.keys.iterdir()
    moved = file.rename(tmp_path / "moved")
    assert f"cannot read its URL from {file}" in registry.notifications.deliver()[0].problem
    moved.rename(file)
    registry.notifications.deliver()
    assert hook.agents == ["a"]


async def test_retries_back_off_and_honour_retry_after(registry, hook, post, sender, clock):
    post("a")
    waits = []
    for answer in [*[503] * 8, Page(status=429, headers={"Retry-After": "300"})]:
        hook.answer = answer
        await sender.deliver_once()
        due = registry.store.outbox.least_tried_after(1, 0, 1)[0].due
        waits.append(due - clock.now)
        clock.now = due
    assert waits == pytest.approx([1, 2, 4, 8, 16, 32, 60, 60, 300])
    clock.now -= 200
    await sender.deliver_once()
    assert len(hook.tried) == 9

    clock.now -= 86400
    hook.answer = 200
    await sender.deliver_once()
    assert hook.agents == ["a"]


async def test_a_hanging_channel_holds_up_no_other(registry, hook, post, sender, make_site):
    other, released = Hook(make_site()), threading.Event()
    hook.answer = lambda _: released.wait() and 200
    registry.notifications.add(other.url)
    for name in "ab":
        post(name)
        while name not in other.agents:
            await sender.dispatch()
            await asyncio.sleep(0.01)
    assert hook.tried == []
    assert sender.failed[1] == 0
    released.set()


async def test_a_delivery_that_cannot_be_recorded_is_not_repeated(registry, hook, post, sender):
    post("ab")
    database = registry.store.database
    database.write("CREATE TRIGGER full BEFORE DELETE ON outbox BEGIN SELECT raise(FAIL, 'no space'); END")
    faults = 0
    while faults < 5:
        try:
            await sender.dispatch()
        except StoreError:
            faults += 1
        await asyncio.sleep(0.01)
    database.write("DROP TRIGGER full")
    while registry.store.outbox.backlog():
        await sender.dispatch()
        await asyncio.sleep(0.01)
    assert hook.agents == ["a", "b"]


@pytest.mark.parametrize("answer", [Page(b"x" * 3_000_000), Page(b"damaged", headers={"Content-Encoding": "gzip"})])
def test_a_success_is_delivered_whatever_its_body(registry, hook, answer):
    hook.answer = answer
    registry.notifications.add(hook.url)
    assert registry.notifications.test()[0].problem == ""
