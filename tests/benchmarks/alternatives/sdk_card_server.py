"""Serves a card file by the official SDK's route, on the uvicorn and settings that the engine uses."""

import json
import sys
from pathlib import Path

import uvicorn
from a2a.client.card_resolver import parse_agent_card
from a2a.server.routes import create_agent_card_routes
from starlette.applications import Starlette

app = Starlette(routes=create_agent_card_routes(parse_agent_card(json.loads(Path(sys.argv[1]).read_bytes()))))
uvicorn.run(
    app, port=int(sys.argv[2]), log_level="critical", access_log=False, server_header=False, proxy_headers=False
)
