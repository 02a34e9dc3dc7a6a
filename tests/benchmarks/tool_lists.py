"""MCP tool lists: the releases of real servers, and a generated list at a small and a tenfold size."""

import sys
from functools import partial
from itertools import permutations
from pathlib import Path

from cardwatch import Registry
from cardwatch.watch.bounds import MOST_OPEN
from tests.benchmarks.measure import (
    CARDWATCH,
    commands_in,
    duration,
    environment,
    percentile,
    report,
    report_two_sizes,
    seconds,
)
from tests.support.cards import save
from tests.support.mcp import McpServer
from tests.support.terminal import terminal
from tests.support.tools import tool, tool_list

CORPUS = Path(__file__).parents[3] / "shared" / "data" / "mcp"
_LOCAL_SERVER = Path(__file__).with_name("local_mcp_server.py")


def _compare(home, old, new):
    with Registry(home) as registry:
        (comparison,) = registry.documents.diff(str(old), str(new))
    assert not any(each.unfinished for each in comparison.changes)


def run(folder, corpus=CORPUS):
    """Every two releases, each pair with a prover that has yet to start."""
    if not corpus.is_dir():
        report("tool lists", "skipped", "the corpus is not beside this checkout")
        return
    pairs = [pair for server in corpus.iterdir() for pair in permutations(server.glob("*.json"), 2)]
    times = [seconds(partial(_compare, folder, old, new)) for old, new in pairs]
    report(f"tool lists: slowest of {len(pairs)} pairs", max(times), f"median {duration(percentile(times, 0.5))}")


def _tools(count, most=100):
    return [tool(f"read_{n}", "rows", rows={"type": "integer", "maximum": most + n}) for n in range(count)]


def _files(home, command, count):
    old = save(home / "old.json", tool_list(*_tools(count)))
    narrowed = save(home / "narrowed.json", tool_list(*_tools(count, 50)))
    one = save(home / "one.json", tool_list(*_tools(1, 50), *_tools(count)[1:]))
    yield "show, 1,000 tools", command("show", old)
    yield "lint, 1,000 tools", command("lint", old)
    yield "diff, one of 1,000 tools narrowed", command("diff", old, one)
    yield "diff, 1,000 tools all narrowed", command("diff", old, narrowed)
    yield "library: the same", seconds(partial(_compare, home, old, narrowed))
    yield "snapshot of a command, 1,000 tools", command("snapshot", "--", sys.executable, _LOCAL_SERVER, old)


def _watched(home, command, count):
    with McpServer(tools=_tools(count), page_size=100) as server, Registry(home) as registry:
        yield "snapshot of a server, 1,000 tools in pages of 100", command("snapshot", server.address)
        yield "library: the same snapshot", seconds(lambda: registry.snapshots.of_address(server.address))
        yield "add that server", command("add", server.address, "--name", "tables")
        yield "poll it, unchanged", command("poll")
        request = save(home / "request.json", {"rows": 1})
        yield "call one of its tools", command("call", "tables", "read_0", "--input", request, "--yes")
        assert server.asked("tools/call")
        server.tools = _tools(count, 50)
        yield "poll it, all tools narrowed", command("poll")
        assert len(registry.alerts.inbox()) >= min(count, MOST_OPEN)
    with terminal(CARDWATCH, "--read-only", env=environment(home)) as screen:
        screen.wait_for("Open alerts")
        yield "dashboard: list its tools", screen.seconds_to_draw("l", "DESCRIPTION", "rows +integer")
        yield "dashboard: open its alerts, with a diff", screen.seconds_to_draw("2", "▌.* breaking", "Diff")


def large(folder):
    def rows_at(tenths):
        (home := folder / str(tenths)).mkdir()
        for rows in (_files, _watched):
            yield from rows(home, commands_in(environment(home)), 100 * tenths)

    report_two_sizes(rows_at)
