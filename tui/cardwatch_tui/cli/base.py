"""The options and habits that many commands share."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, TypeVar

import typer

from cardwatch.errors import CardwatchError, Refused, set_aside
from cardwatch.registry import Registry
from cardwatch.text import visible
from cardwatch_tui.cli.output import complain
from cardwatch_tui.steps import for_commands

Result = TypeVar("Result")


def group(help_text: str | None = None) -> typer.Typer:
    """Without rich's panels, whose import would double the start."""
    return typer.Typer(help=help_text, no_args_is_help=True, add_completion=False, rich_markup_mode=None)


def open_registry() -> Registry:
    return Registry()


def agent_names(incomplete: str) -> list[str]:
    """For shell completion."""
    try:
        with Registry() as registry:
            return [agent.name for agent in registry.agents.all() if agent.name.startswith(incomplete)]
    except CardwatchError:
        return []


def option(help_text: str, *names: str, metavar: str | None = None) -> typer.models.OptionInfo:
    info: typer.models.OptionInfo = typer.Option(*names, help=help_text, metavar=metavar, show_default=False)
    return info


def argument(metavar: str, help_text: str, *, names: bool = False) -> typer.models.ArgumentInfo:
    completion = agent_names if names else None
    info: typer.models.ArgumentInfo = typer.Argument(
        metavar=metavar, help=help_text, show_default=False, autocompletion=completion
    )
    return info


AsJson = Annotated[bool, option("Print one JSON array of objects.", "--json")]
Yes = Annotated[bool, option("Confirm without being asked.", "--yes", "-y")]
Name = Annotated[str, argument("NAME", "The agent's local name.", names=True)]
Names = Annotated[list[str], argument("NAME...", "The agents' local names.", names=True)]
Note = Annotated[str, option("A note to keep with it.", "--note", metavar="TEXT")]
Ca = Annotated[str | None, option("Also trust the certificate authority in this PEM file.", "--ca", metavar="FILE")]
Headers = Annotated[
    list[str] | None,
    option(
        "Send a header to the address's origin, such as 'Authorization=Bearer env:TOKEN'.",
        "--header",
        metavar="NAME=env:VAR",
    ),
]


def report_failure(error: CardwatchError) -> int:
    """Say why the job was not done. Returns the exit code."""
    complain(for_commands(error))
    return 1 if isinstance(error, Refused) else 2


def at_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def ask(question: str) -> bool:
    """No, without asking, when nobody is there to answer."""
    return at_a_terminal() and typer.confirm(visible(question), err=True)


class EachInput:
    """Works through several inputs: a bad one is named, the rest are still done, and the exit code says so."""

    def __init__(self) -> None:
        self.failed = False

    def results(self, inputs: Iterable[str], work: Callable[[str], Result]) -> Iterator[tuple[str, Result]]:
        for each in inputs:
            with set_aside(lambda error: self.fail(for_commands(error))):
                yield each, work(each)

    def fail(self, message: str) -> None:
        complain(message)
        self.failed = True

    def exit(self, *, finding: bool = False) -> None:
        raise typer.Exit(2 if self.failed else int(finding))
