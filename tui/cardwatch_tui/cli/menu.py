"""Which commands there are, and where each is. Only the one that is run is loaded."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from cardwatch_tui.cli.base import group
from cardwatch_tui.cli.commands.dashboard import dashboard

# As `--help` lists them: each command with its module in `commands/`, and its function or group there.
JOURNEYS = {
    "Launch it, and choose what to watch": {
        "demo": "demo.demo",
        "add": "peers.add",
        "import": "transfer.import_peers",
        "need": "needs.need",
        "notify": "notify.notify",
        "run": "service.run",
        "poll": "peers.poll",
        "edit": "peers.edit",
        "pause": "peers.pause",
        "resume": "peers.resume",
        "remove": "peers.remove",
        "token": "service.token",
        "export": "transfer.export",
        "backup": "service.backup",
    },
    "Browse agents and their skills": {
        "list": "peers.list_agents",
        "search": "peers.search",
        "show": "cards.show",
        "call": "call.call",
        "needs": "needs.needs",
        "history": "cards.history",
        "verify": "cards.verify",
        "snapshot": "snapshot.snapshot",
    },
    "Review what changed": {
        "alerts": "alerts.alerts",
        "explain": "alerts.explain",
        "ack": "alerts.ack",
        "snooze": "alerts.snooze",
        "accept": "alerts.accept",
        "move-needs": "needs.move_needs",
        "diff": "cards.diff",
        "rules": "cards.rules",
        "timeline": "record.timeline",
        "report": "record.report",
    },
    "Republish your own cards": {
        "own": "owned.own",
        "degrade": "owned.degrade",
        "restore": "owned.restore",
        "publish": "owned.publish",
        "rollback": "owned.rollback",
        "configure": "owned.configure",
        "keys": "owned.keys",
        "generate": "generate.generate",
        "lint": "cards.lint",
    },
}
_PLACES = {name: place for commands in JOURNEYS.values() for name, place in commands.items()}


@cache
def _load(name: str) -> Any:
    module, attribute = _PLACES[name].split(".")
    found = getattr(import_module(f"cardwatch_tui.cli.commands.{module}"), attribute)
    if not isinstance(found, typer.Typer):
        function, found = found, group()
        found.command(name)(function)
    command = typer.main.get_command(found)
    command.name = name
    return command


class _Commands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return _load(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


class _Menu(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Commands()  # type: ignore[assignment]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _PLACES))
        for journey, names in JOURNEYS.items():
            with formatter.section(journey):
                formatter.write_dl([(name.ljust(width), _load(name).get_short_help_str(200)) for name in names])


app = typer.Typer(
    cls=_Menu,
    callback=dashboard,
    invoke_without_command=True,
    subcommand_metavar="[COMMAND [ARGS]...]",
    epilog="`cardwatch COMMAND --help` gives a command's options. "
    "The exit code is 0 if all is well, 1 for a finding or a refusal, and 2 if the job could not be done.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # it would print local variables, credentials among them
    context_settings={"help_option_names": ["-h", "--help"]},
)
