"""The benchmark: `python -m tests.benchmarks [PART...]`. It prints Markdown.

It needs nginx and the `bench` extra, and skips the rows of prometheus-blackbox-exporter if that is not installed.
CARDWATCH_BENCH_PEERS shrinks the fleet of `origins`, `names`, `scale` and `storms`. With CARDWATCH_BENCH_SMALL=1,
the parts that work at two sizes stop after the smaller.
"""

import argparse
import os
import platform
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.benchmarks import (
    commands,
    dashboard,
    enforcing,
    engine,
    features,
    guards,
    mcp_polls,
    names,
    needs,
    origins,
    owning,
    polling,
    proofs,
    record,
    serving,
    storms,
    tool_lists,
)

PARTS = {
    "origins": origins.run,
    "default-interval": origins.default_interval,
    "names": names.run,
    "scale": origins.scale,
    "polling": polling.run,
    "lateness": engine.lateness,
    "week": engine.week,
    "storms": storms.run,
    "serving": serving.run,
    "enforcing": enforcing.run,
    "guards": guards.run,
    "mcp": mcp_polls.mcp_polls,
    "tool-lists": tool_lists.run,
    "large-tool-lists": tool_lists.large,
    "needs": needs.run,
    "owning": owning.run,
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
failed = []
for name in chosen:
    print(f"\n## {name}\n\n| Work | Result | Note |\n|---|---|---|", flush=True)
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="cardwatch-bench-") as folder:
        try:
            PARTS[name](Path(folder))
        except Exception:  # the other parts are still worth their time
            traceback.print_exc()
            failed.append(name)
    print(f"\nThis part took {time.monotonic() - started:.0f} s.")
if failed:
    sys.exit(f"failed: {', '.join(failed)}")
