"""An MCP server on standard input and output, which lists the tools in a file."""

import json
import sys
from pathlib import Path

listed = json.loads(Path(sys.argv[1]).read_bytes())
results = {"tools/list": {"tools": listed.pop("tools")}, "initialize": listed | {"capabilities": {"tools": {}}}}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = results.get(message["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
