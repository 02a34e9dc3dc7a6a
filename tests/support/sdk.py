"""An agent built with the official a2a-sdk, on a real server on loopback."""

import asyncio
import socket
import threading

import uvicorn
from a2a.helpers.proto_helpers import new_data_part, new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from google.protobuf.json_format import MessageToDict
from starlette.applications import Starlette
from starlette.routing import Mount

SKILLS = ("echo", "slow", "chat", "fail", "ask")
_PATHS = {"JSONRPC": "/rpc", "HTTP+JSON": "/rest"}


def _skill_of(message):
    return MessageToDict(message.metadata)["skillId"]


class _Executor(AgentExecutor):
    """`chat` answers with a message and the others with a task. `slow` ends only once it has been asked about."""

    def __init__(self):
        self.received = []
        self.asked = asyncio.Event()

    async def execute(self, context, event_queue):
        skill, part = _skill_of(context.message), MessageToDict(context.message.parts[0])
        self.received.append({"skill": skill, "tenant": context.call_context.tenant, **part})
        if skill == "chat":
            await event_queue.enqueue_event(new_text_message(f"you said {part['text']}"))
            return
        task = new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.start_work()
        if skill == "slow":
            self.asked.clear()
            await self.asked.wait()
        if skill == "fail":
            await updater.failed(updater.new_agent_message([new_text_part("the ferry is full")]))
        elif skill == "ask":
            await updater.requires_input(updater.new_agent_message([new_text_part("which day?")]))
        else:
            await updater.add_artifact([new_data_part({"got": part.get("data", part.get("text"))})])
            await updater.complete()

    async def cancel(self, context, event_queue):
        raise NotImplementedError


class _Handler(DefaultRequestHandler):
    async def on_message_send(self, params, context):
        if _skill_of(params.message) == "slow":
            params.configuration.return_immediately = True
        return await super().on_message_send(params, context)

    async def on_get_task(self, params, context):
        task = await super().on_get_task(params, context)
        self.agent_executor.asked.set()
        return task


class SdkAgent:
    """A context manager. Edit `card` to change what it serves; `received` lists the messages that reached it."""

    def __init__(self):
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.card = AgentCard(
            name="Ferry Desk",
            description="Books ferry crossings.",
            version="1.2.0",
            capabilities=AgentCapabilities(streaming=False),
            default_input_modes=["text/plain", "application/json"],
            default_output_modes=["text/plain", "application/json"],
            skills=[AgentSkill(id=each, name=each, description=f"Does {each}.", tags=["ferries"]) for each in SKILLS],
        )
        self.offer("JSONRPC", "1.0")
        executor = _Executor()
        self.received = executor.received
        handler = _Handler(executor, InMemoryTaskStore(), self.card)
        routes = [
            *create_agent_card_routes(self.card),
            *create_jsonrpc_routes(handler, _PATHS["JSONRPC"], enable_v0_3_compat=True),
            Mount(_PATHS["HTTP+JSON"], routes=create_rest_routes(handler, enable_v0_3_compat=True)),
        ]
        config = uvicorn.Config(Starlette(routes=routes), log_config=None, lifespan="off", ws="none")
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)

    def offer(self, binding, version, tenant=""):
        """Name this one interface on the card. The server speaks all of them."""
        url = self.url + _PATHS[binding]
        del self.card.supported_interfaces[:]
        self.card.supported_interfaces.append(
            AgentInterface(url=url, protocol_binding=binding, protocol_version=version, tenant=tenant)
        )

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.should_exit = self._server.force_exit = True
        self._thread.join()
