"""What is read of a request, and what reaches the app, message by message."""

import asyncio
import gzip
import json
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cardwatch_agent import Published, calls
from tests.agent.standins import phase, refusal


class Wire:
    def __init__(self, engine, **refusals):
        engine.publish(phase(**refusals), followed=False)
        self.published = Published(self.app, f"{engine.url}/ferry")

    async def app(self, scope, receive, send):
        self.read_ahead, self.got = self.taken, [await receive()]
        while self.got[-1].get("more_body"):
            self.got.append(await receive())
        await send({"type": "http.response.start", "status": 200, "headers": []})

    async def post(self, body, size=None, path="/rpc", kind="http", last=None, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        size = size or len(body) or 1
        chunks = [body[at : at + size] for at in range(0, len(body), size)]
        given = [{"type": "http.request", "body": each, "more_body": True} for each in chunks]
        given.append(last or {"type": "http.request"})
        self.taken, self.sent = 0, []

        async def receive():
            self.taken += 1
            return given[self.taken - 1]

        async def send(message):
            self.sent.append(message)

        await self.published({"type": kind, "method": "POST", "path": path, "headers": headers}, receive, send)
        assert self.sent[0]["status"] != 200 or self.got == given
        return self.sent[0]["status"]

    @property
    def reply(self):
        return json.loads(self.sent[1]["body"])


@pytest.fixture
def wire(engine):
    wire = Wire(engine, unavailable=refusal())
    yield wire
    wire.published.stop_following()


def call(method="SendMessage", id_=7, **message):
    return {"jsonrpc": "2.0", "id": id_, "method": method, "params": {"message": message}}


def shuffled(value, random):
    if not isinstance(value, dict):
        return value
    return {name: shuffled(value[name], random) for name in random.sample(list(value), len(value))}


def test_neither_order_nor_chunks_nor_encoding_change_the_verdict(wire):
    @settings(max_examples=150)
    @given(
        st.sampled_from([*calls.SEND_METHODS, "GetTask", None]),
        st.sampled_from([{}, {"taskId": ""}, {"taskId": None}, {"taskId": "t"}, {"task_id": "t"}]),
        st.integers(1, 60),
        st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        st.randoms(use_true_random=False),
    )
    def check(method, task, size, encoding, random):
        decoys = [{"text": 'é"taskId":"t"}', "data": {"taskId": "t", "method": "GetTask"}}]
        document = call(method, parts=decoys, metadata={"taskId": "t"}, **task)
        text = json.dumps(shuffled(document if method else document["params"], random), indent=random.choice([None, 1]))
        status = asyncio.run(wire.post(text.encode(encoding), size, "/rpc" if method else "/isles/v1/message:stream"))
        assert status == (200 if method == "GetTask" or any(task.values()) else 503)
        assert status == 200 or not method or wire.reply == {"jsonrpc": "2.0", "id": 7, "error": refusal()["jsonrpc"]}

    check()


@pytest.mark.parametrize(("name", "pack"), [(b"gzip", gzip.compress), (b"deflate", zlib.compress), (b"gzip", bytes)])
async def test_a_compressed_call_is_judged_by_what_it_holds(wire, monkeypatch, name, pack):
    async def post(document, **options):
        return await wire.post(
            pack(json.dumps(document).encode()), 20, headers=[(b"content-encoding", name)], **options
        )

    assert [await post(call()), await post(call(taskId="t"))] == [503, 200]
    assert await post(call(taskId="t")["params"], path="/message:send") == 200
    monkeypatch.setattr(calls, "MAX_HELD", 10_000)
    assert await post(call(parts=["x" * 100_000], taskId="t")) == 503


async def test_a_task_in_only_one_of_two_spellings_is_new_work(wire):
    assert await wire.post(call(taskId="t", task_id="")) == await wire.post(call(taskId="", task_id="t")) == 503


async def test_a_batch_with_new_work_is_refused_whole(wire):
    assert await wire.post([call("GetTask"), call(taskId="t")], 9) == 200
    assert await wire.post([call("GetTask", "a"), 3, call(id_="b"), {"method": "GetTask"}], 9) == 503
    assert [each["id"] for each in wire.reply] == ["a", "b"]
    assert (b"retry-after", b"30") in wire.sent[0]["headers"]


@pytest.mark.parametrize(
    ("body", "most"),
    [
        (b"\x89PNG" + bytes(500_000), 1),
        (b'{"row": 1}\n' * 50_000, 1),
        ({"rows": ["x" * 500_000]}, 80),
    ],
    ids=["binary", "lines", "upload"],
)
async def test_reading_stops_once_the_request_is_known_to_pass(wire, body, most):
    assert await wire.post(body, 1000, "/upload") == 200
    assert wire.read_ahead <= most


async def test_nothing_is_read_without_a_degrade_or_from_a_websocket(engine, wire):
    assert (await wire.post(call(), kind="websocket"), wire.read_ahead) == (200, 0)
    engine.publish(phase({"name": "Signed"}))
    assert (await wire.post(call()), wire.read_ahead) == (200, 0)


async def test_a_huge_body_is_held_only_so_far(wire, monkeypatch):
    assert await wire.post(call(parts=["x" * 2_000_000], taskId="t"), 65536) == 200
    monkeypatch.setattr(calls, "MAX_HELD", 1_000_000)
    assert await wire.post({"params": {"message": {"parts": ["x" * 2_000_000]}}, "method": "SendMessage"}, 65536) == 503
    assert wire.taken < 20


@pytest.mark.parametrize("body", [b"", b"null", b"a=1&b=2", b'{"method": []}', b"\xff\xfe\x00"], ids=len)
async def test_what_is_no_call_is_left_to_the_app(wire, body):
    assert await wire.post(body) == 200


BOOK = json.dumps(call(metadata={"skillId": "book"})).encode()


def preceded_by(members):
    return b"{" + members + b"," + BOOK[1:]


@pytest.fixture
def booking(engine):
    wire = Wire(engine, withdrawn=refusal(skills=["book"]))
    yield wire
    wire.published.stop_following()


@pytest.mark.parametrize(
    "members",
    [
        b'"method": "GetTask"',
        b'"method": "SendMessage", "params": {"message": {"taskId": "t"}}',
        b'"note": "%b"' % (b"x" * 300_000),
    ],
    ids=["method", "task", "padding"],
)
async def test_the_beginning_of_a_call_does_not_hide_its_end(booking, members):
    assert await booking.post(preceded_by(members + b" " * 1000), 500) == 503


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (b"\x1b\x03\x00\xf8", {b"content-encoding": b"br"}),
        (gzip.compress(b"") + gzip.compress(BOOK), {b"content-encoding": b"gzip"}),
        (gzip.compress(b"[" + b"[]," * 300_000 + b"0]"), {b"content-encoding": b"gzip"}),
        (BOOK.replace(b"book", b"+AGI-ook"), {b"content-type": b"application/json; charset=UTF-7"}),
        (b"[" * 50_000, {}),
        (b'{"params": ', {}),
    ],
    ids=["brotli", "two members", "grows too much", "utf-7", "deep", "unfinished"],
)
async def test_what_cannot_be_read_is_refused_at_an_endpoint_and_nowhere_else(booking, body, headers):
    statuses = [await booking.post(body, path=path, headers=headers.items()) for path in ("/rpc", "/message:send")]
    assert statuses == [503, 503]
    body = body.replace(b"SendMessage", b"admin/purge")
    assert await booking.post(body, path="/admin", headers=headers.items()) == 200


async def test_a_call_that_only_another_parser_reads_is_refused_on_any_path(booking):
    assert await booking.post(preceded_by(b'"n": ' + b"1" * 5000), path="/alias") == 503


async def test_a_caller_that_leaves_is_seen_by_the_app(wire):
    assert await wire.post(b'{"method": "SendMessage", ', last={"type": "http.disconnect"}) == 200
