"""A small MCP server on loopback, of any of the three kinds, whose tools and faults a test chooses."""

import json
import uuid

from tests.support.servers import Page, Site, as_bytes

STATELESS, SESSIONS = "stateless", "sessions"
KINDS = STATELESS, SESSIONS, "handshake only"
REVISION = "2026-07-28"
META = "io.modelcontextprotocol/"


def tool(name, *required, **members):
    """Its arguments are the required ones, all strings."""
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in required}, "required": [*required]}
    return {"name": name, "description": f"Does {name}.", "inputSchema": schema, **members}


def error(id_, code, message="no", status=200, **members):
    return Page(as_bytes({"jsonrpc": "2.0", "id": id_, "error": {"code": code, "message": message, **members}}), status)


class McpServer(Site):
    """Serves at `address`. `intercept(message)` sees each message first, and may return the Page to reply with."""

    def __init__(self, kind=STATELESS, tools=None, *, sse=False, page_size=0):
        super().__init__()
        self.kind, self.sse, self.page_size = kind, sse, page_size
        self.tools = [tool("book", "port"), tool("cancel")] if tools is None else tools
        self.info, self.instructions = {"name": "ferries", "version": "1.0.0"}, "Books ferries."
        self.result = {"content": [{"type": "text", "text": "done"}]}  # of any call
        self.sessions, self.intercept = set(), lambda message: None
        self.pages["/mcp"] = self.answer

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        super().start()
        handler = self._server.RequestHandlerClass
        self._server.RequestHandlerClass = type("Handler", (handler,), {"do_DELETE": handler.answer})

    @property
    def address(self):
        return self.url + "/mcp"

    def asked(self, method):
        return [each for each in self.requests if each.body and json.loads(each.body).get("method") == method]

    def answer(self, request, _):
        session = request.headers.get("mcp-session-id")
        if request.method == "DELETE":
            self.sessions.discard(session)
            return Page()
        if request.method != "POST":
            return Page(status=405)
        message = json.loads(request.body)
        if page := self.intercept(message) or self._refusal(message, request.headers):
            return page
        if "id" not in message:
            return Page(status=202)
        headers = {}
        if message["method"] == "initialize" and self.kind == SESSIONS:
            headers["Mcp-Session-Id"] = session = uuid.uuid4().hex
            self.sessions.add(session)
        body = as_bytes({"jsonrpc": "2.0", "id": message["id"], "result": self._result(message)})
        if self.sse:
            log = as_bytes({"jsonrpc": "2.0", "method": "notifications/message", "params": {}})
            body = b"id: 0\r\ndata:\r\n\r\n: ping\r\n\r\ndata: %s\r\n\r\nevent: message\r\ndata: %s\r\n\r\n" % (
                log,
                body,
            )
            headers["Content-Type"] = "text/event-stream"
        return Page(body, 200, headers)

    def _refusal(self, message, headers):
        method, id_, session = message["method"], message.get("id"), headers.get("mcp-session-id")
        if self.kind == STATELESS:
            stated = message.get("params", {}).get("_meta", {}).get(f"{META}protocolVersion")
            if (stated, headers.get("mcp-protocol-version"), headers.get("mcp-method")) != (REVISION, REVISION, method):
                return error(id_, -32020, "the headers do not match", 400)
        elif method == "server/discover" or (self.kind == SESSIONS and method != "initialize" and not session):
            return error("server-error", -32600, "Missing session ID", 400)
        elif session and session not in self.sessions:
            return error(None, -32001, "Session not found", 404)
        return None

    def _result(self, message):
        about = {"capabilities": {"tools": {}}, "instructions": self.instructions}
        live = {"ttlMs": len(self.requests), "_meta": {f"{META}serverInfo": self.info, "trace": uuid.uuid4().hex}}
        if message["method"] == "server/discover":
            return {"supportedVersions": [REVISION], **about, **live}
        if message["method"] == "initialize":
            return {"protocolVersion": "2025-06-18", "serverInfo": self.info, **about}
        if message["method"] == "tools/call":
            return self.result
        start = int(message.get("params", {}).get("cursor") or 0)
        end = start + (self.page_size or len(self.tools))
        return {"tools": self.tools[start:end], **live} | ({"nextCursor": str(end)} if end < len(self.tools) else {})
