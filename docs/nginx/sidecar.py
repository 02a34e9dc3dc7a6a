"""Answers nginx with the published card or a refusal, or else tells it to pass the request to the agent."""

import os

import httpx

from cardwatch_agent import Published

agent = httpx.AsyncClient(base_url=os.environ["CARDWATCH_AGENT"], timeout=1, trust_env=False)


async def pass_to_agent(scope, receive, send):
    if scope["type"] != "http":
        return
    status, headers, body = 200, [(b"x-accel-redirect", b"@agent")], b""
    if (scope["method"], scope["path"]) == ("GET", "/.well-known/jwks.json"):
        own = await agent.get(scope["path"])  # so that the agent's own keys are served beside the card's
        status, headers, body = own.status_code, [(b"content-type", b"application/json")], own.content
    headers.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


app = Published(pass_to_agent, os.environ["CARDWATCH_CARD"])
