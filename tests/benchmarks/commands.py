"""The commands that people type in an incident, with 300 peers stored, beside the start of an empty Textual app."""

import sys

from tests.benchmarks.fleet import generated_card, served_fleet
from tests.benchmarks.measure import ALTERNATIVES, CARDWATCH, beside, engine, process_seconds
from tests.support.cards import arguments, card_v1, save, skill
from tests.support.servers import free_port

RUNS = 9


def _booking(path, most):
    return save(
        path, card_v1(skill("book", inputSchema=arguments("seats", seats={"type": "integer", "maximum": most})))
    )


def run(folder):
    home = folder / "home"
    old, new = save(folder / "old.json", generated_card(1)), save(folder / "new.json", generated_card(1, skills=3))
    empty = process_seconds(sys.executable, ALTERNATIVES / "empty_app.py", "--headless", runs=RUNS)
    with served_fleet(folder, origins=30, cards=300) as fleet:
        fleet.enrol(home, 300)
        env = fleet.environment(home)
        for number in range(30):
            fleet.put(number, generated_card(number, skills=3))
        process_seconds(CARDWATCH, "poll", env=env)
        for name, options in {
            "plain": [],
            "signed": ["--new-key"],
            "public": ["--new-key", "--url", f"http://127.0.0.1:{(port := free_port())}/public"],
        }.items():
            process_seconds(CARDWATCH, "own", old, "--name", name, *options, env=env)
        commands = {
            "--help": ["--help"],
            "list": ["list"],
            "alerts": ["alerts"],
            "degrade, read back from the engine": ["degrade", "plain"],
            "degrade, signed": ["degrade", "signed"],
            "degrade, signed and read back from its --url": ["degrade", "public"],
            "diff of two small files": ["diff", old, new],
            "diff with a proof": ["diff", _booking(folder / "wide.json", 120), _booking(folder / "narrow.json", 99)],
        }
        with engine(home, port, env=env):
            for label, command in commands.items():
                beside(label, process_seconds(CARDWATCH, *command, env=env, runs=RUNS), "an empty Textual app", empty)
