"""An engine that speaks docs/protocol.md, and a real a2a-sdk agent, both on loopback."""

import asyncio
import hashlib
import json
import socket
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import uvicorn
from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Message, Role, SendMessageRequest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route

CARD = "/.well-known/agent-card.json"
SECRET, TOKEN = "source-secret", "token-of-planner"
WAYS = [("JSONRPC", "1.0"), ("JSONRPC", "0.3"), ("HTTP+JSON", "1.0"), ("HTTP+JSON", "0.3")]


def eventually(condition):
    deadline = time.monotonic() + 20
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)
    return value


def refusal(status=503, **more):
    return {
        "status": status,
        "retry_after": 30,
        "jsonrpc": {"code": -32000, "message": "storm"},
        "rest": {"error": {"code": status, "status": "UNAVAILABLE", "message": "storm"}, "message": "storm"},
        **more,
    }


def phase(card=None, until=None, under=("/",), paths=(CARD,), **refusals):
    body = json.dumps(card)
    etag = f'"{hashlib.sha256(body.encode()).hexdigest()[:16]}"'
    document = {"paths": paths, "body": body, "etag": etag, "headers": {"Content-Type": "application/json"}}
    return {
        "until": until,
        "documents": [document] if card else [],
        "admission": {"under": under, "at": ["/rpc"], **refusals},
    }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def reply(self, status, body=b""):
        self.send_response(status)
        self.send_header("Cardwatch-Time", str(self.server.now()))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        engine, url = self.server, urlsplit(self.path)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        if url.path == "/v1/routes" and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply(401)
        assert url.path in ("/v1/routes", "/ferry/.cardwatch/published")
        with engine.changed:
            engine.polls.append(query)
            engine.changed.wait_for(
                lambda: engine.dead or engine.fault or engine.version != query["version"], int(query["wait"])
            )
        if engine.dead:
            self.close_connection = True
            return None
        if engine.fault:
            return engine.fault(self)
        with engine.changed:
            version, answer = engine.version, engine.answer
        if version == query["version"]:
            return self.reply(204)
        return self.reply(200, json.dumps({"protocol": 1, "version": version, **answer}).encode())

    def do_POST(self):
        assert (self.path, self.headers["Authorization"]) == ("/v1/usage", f"Bearer {TOKEN}")
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.usage_statuses.pop(0) if self.server.usage_statuses else 204
        if status == 204:
            self.server.usage.append(json.loads(body))
        self.reply(status)

    def log_message(self, *_):
        pass


class Engine(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.changed = threading.Condition()
        self.polls, self.usage, self.usage_statuses = [], [], []
        self.dead, self.fault, self.ahead = False, None, 0
        self.version, self.answer = "first", {"phases": [], "routes": []}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def now(self):
        return time.time() + self.ahead

    def set(self, **attributes):
        with self.changed:
            vars(self).update(attributes)
            self.changed.notify_all()

    def tell(self, followed=True, **answer):
        """Returns once somebody says that they hold this answer."""
        self.set(version=uuid.uuid4().hex, answer=answer)
        if followed:
            eventually(lambda: any(each["version"] == self.version for each in self.polls))

    def publish(self, *phases, followed=True):
        self.tell(followed, phases=phases, source_sha256=hashlib.sha256(SECRET.encode()).hexdigest())

    def route(self, url, **said):
        self.tell(routes=[{"url": url, "peer": "ferry", **said}])

    def handle_error(self, *_):
        """Followers hang up on bad answers."""

    def kill(self):
        if not self.dead:
            self.set(dead=True)
            self.shutdown()
            self.server_close()


class Served:
    """Runs what `make_app(url)` returns under uvicorn."""

    def __init__(self, make_app):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.app = make_app(self.url)
        config = uvicorn.Config(self.app, log_config=None, ws="none", lifespan="on", timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=lambda: asyncio.run(self._server.serve([listener])), daemon=True)
        self._thread.start()
        eventually(lambda: self._server.started)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


class _Executor(AgentExecutor):
    """Each task waits for a second message."""

    def __init__(self, received):
        self.received = received

    async def execute(self, context, event_queue):
        self.received.append(context.call_context)
        task = context.current_task or new_task_from_user_message(context.message)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        if context.current_task:
            await updater.complete()
        else:
            await event_queue.enqueue_event(task)
            await updater.requires_input(updater.new_agent_message([new_text_part("which day?")]))

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def card_for(url, binding="JSONRPC", version="1.0", tenant=""):
    endpoint = url + ("/rpc" if binding == "JSONRPC" else "/rest")
    return AgentCard(
        name="Ferry Desk",
        description="Books ferry crossings.",
        version="1.2.0",
        capabilities=AgentCapabilities(streaming=True, extended_agent_card=True),
        skills=[AgentSkill(id=each, name=each, description=each, tags=["ferries"]) for each in ("quote", "book")],
        supported_interfaces=[
            AgentInterface(url=endpoint, protocol_binding=binding, protocol_version=version, tenant=tenant)
        ],
    )


def sdk_app(url):
    received, card = [], card_for(url)
    extended = card_for(url, version="0.3")
    extended.signatures.add(protected="e30", signature="c2ln")
    handler = DefaultRequestHandler(_Executor(received), InMemoryTaskStore(), card, extended_agent_card=extended)
    app = Starlette(
        routes=[
            Route("/health", lambda _: PlainTextResponse("well"), methods=["GET", "POST"]),
            *create_agent_card_routes(card),
            *create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=True),
            Mount("/rest", routes=create_rest_routes(handler, enable_v0_3_compat=True)),
        ]
    )
    app.state.received = received
    return app


def message(task="", **metadata):
    parts = [new_text_part("a private argument")]
    return SendMessageRequest(
        message=Message(
            message_id=uuid.uuid4().hex, role=Role.ROLE_USER, parts=parts, task_id=task, metadata=metadata or None
        )
    )


async def send(client, task="", **metadata):
    """Returns the id of the task."""
    events = [each async for each in client.send_message(message(task, **metadata))]
    return events[0].task.id or events[0].status_update.task_id
