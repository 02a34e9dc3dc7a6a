"""The benchmark: `python -m tests.benchmarks [PART...]`. It needs nginx and the `bench` extra."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from tests.benchmarks import (
    commands,
    dashboard,
    enforcing,
    engine,
    features,
    guards,
    mcp_polls,
    origins,
    polling,
    proofs,
    record,
    serving,
    storms,
    tool_lists,
)

PARTS = {
    "origins": origins.run,
    "polling": polling.run,
    "lateness": engine.lateness,
    "scale": engine.scale,
    "week": engine.week,
    "storms": storms.run,
    "serving": serving.run,
    "enforcing": enforcing.run,
    "guards": guards.run,
    "mcp": mcp_polls.mcp_polls,
    "tool-lists": tool_lists.run,
    "record": record.run,
    "commands": commands.run,
    "proofs": proofs.run,
    "features": features.run,
    "dashboard": dashboard.run,
}

parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(PARTS)} (default: all)")
chosen = parser.parse_args().parts or list(PARTS)
if unknown := set(chosen) - PARTS.keys():
    parser.error(f"no such part: {', '.join(unknown)}")

for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[variable]
# Installed programs start from bytecode, so every process here may write and use it.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
print(f"Python {platform.python_version()}, {platform.system()} {platform.machine()}, {os.cpu_count()} cores")
for name in chosen:
    print(f"\n== {name}", flush=True)
    with tempfile.TemporaryDirectory(prefix="cardwatch-bench-") as folder:
        PARTS[name](Path(folder))
