import ast
import json
import os
import subprocess
import sys
from importlib import import_module
from inspect import getsource

import pytest

from cardwatch import Registry
from tests.support.cards import card_v1

RUN = """import json, os, sys
from cardwatch_tui.cli import main
try:
    main()
finally:
    print(json.dumps([os.environ.get("SSL_CERT_FILE"), *sys.modules]))
"""


def loaded_by(*command, **env):
    output = subprocess.check_output([sys.executable, "-c", RUN, *command], env=os.environ | env)
    roots, *modules = json.loads(output.splitlines()[-1])
    return roots, set(modules)


def test_a_fetching_command_loads_no_more_than_it_uses_and_keeps_the_operators_roots(site):
    assert "from ._main import" in getsource(import_module("httpx"))  # the module that we leave out
    roots, modules = loaded_by("add", site.put(card_v1()), SSL_CERT_FILE="roots.pem")
    assert roots == "roots.pem"
    assert "httpx" in modules
    assert not modules & {"pygments", "cardwatch.operations.transfer", "cardwatch_tui.cli.commands.owned"}


@pytest.mark.parametrize("name", ["cardwatch", "cardwatch.model", "cardwatch.documents", "cardwatch.fields"])
def test_every_public_name_loads(name):
    module = import_module(name)
    for node in ast.walk(ast.parse(getsource(module))):
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            assert getattr(module, alias.name) is getattr(import_module(node.module), alias.name)
    assert not hasattr(module, "nothing")


def test_each_part_of_a_registry_is_made_once(registry):
    for part, kind in Registry.__annotations__.items():
        assert type(getattr(registry, part)).__name__ == kind
        assert getattr(registry, part) is getattr(registry, part)
