"""Both distributions, installed by pip outside the checkout. Nothing is downloaded.

Each environment is new, and holds links to just the packages that the installed distributions declare.
"""

import os
import shutil
import subprocess
import sys
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.commands import eventually
from tests.support.terminal import terminal

pytest.importorskip("hatchling")

ROOT = Path(__file__).parents[2]
FOLDERS = {"cardwatch": ".", "cardwatch_agent": "registry/agent"}
WRAPS_AN_APP = """
import asyncio, httpx, sys, cardwatch_agent

async def app(scope, receive, send):
    await send({"type": "http.response.start", "status": 204, "headers": []})
    await send({"type": "http.response.body"})

wrapped = cardwatch_agent.Published(app, sys.argv[1], cache_dir=".")
print(asyncio.run(httpx.AsyncClient(transport=httpx.ASGITransport(wrapped)).get("http://agent.test")).status_code)
"""
IMPORTS_EVERY_MODULE = """
import importlib, pkgutil, cardwatch, cardwatch_tui

for package in (cardwatch, cardwatch_tui):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        if not module.name.endswith(("__main__", ".aws")):
            importlib.import_module(module.name)
"""


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """By distribution and form, what pip is given. Each wheel is built from its sdist."""
    folder = tmp_path_factory.mktemp("sources")
    clone, found = folder / "clone", {}
    for name in ("registry", "tui"):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    git = "git", "-c", "user.name=Test", "-c", "user.email=test@harbour.test", "-c", "commit.gpgsign=false"
    for step in (["init"], ["add", "."], ["commit", "-m", "Add all"]):
        run(*git, *step, cwd=clone)
    for name, below in FOLDERS.items():
        run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=clone / below)
        (found[name, "sdist"],) = folder.glob(f"{name}-*.tar.gz")
        found[name, "git"] = f"git+{clone.as_uri()}" + ("" if below == "." else f"#subdirectory={below}")
    pip("wheel", *(found[name, "sdist"] for name in FOLDERS), cwd=folder)
    return found | {(name, "wheel"): next(folder.glob(f"{name}-*.whl")) for name in FOLDERS}


def pip(action, *arguments, cwd):
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"
    run(sys.executable, "-m", "pip", action, *offline, *arguments, cwd=cwd)


def link_requirements(distribution, site, extras, linked):
    for requirement in map(Requirement, distribution.requires or ()):
        marker, key = requirement.marker, (requirement.name, *sorted(requirement.extras))
        if key in linked or (marker and not any(marker.evaluate({"extra": each}) for each in ("", *extras))):
            continue
        linked.add(key)
        needed = metadata.distribution(requirement.name)
        for top in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(needed.locate_file(top))
        link_requirements(needed, site, requirement.extras, linked)


def install(folder, *given):
    """Returns the folder of its programs."""
    venv.create(folder, symlinks=True)
    pip("install", "--ignore-installed", "--no-compile", "--prefix", folder, *given, cwd=folder)
    (site,) = folder.glob("lib/*/site-packages")
    for distribution in list(metadata.distributions(path=[str(site)])):
        link_requirements(distribution, site, (), set())
    return folder / "bin"


def wraps_an_app(programs, site):
    return run(programs / "python", "-c", WRAPS_AN_APP, f"{site.url}/desk", cwd=programs) == "204\n"


def test_the_agents_package_works_alone(sources, tmp_path, site):
    assert wraps_an_app(install(tmp_path / "env", sources["cardwatch_agent", "wheel"]), site)


def test_cardwatch_works_alone_with_its_demo(sources, tmp_path):
    programs = install(tmp_path / "env", sources["cardwatch", "wheel"])
    run(programs / "python", "-c", IMPORTS_EVERY_MODULE, cwd=programs)
    with terminal(programs / "python", programs / "cardwatch", "demo", env=dict(os.environ)) as screen:
        screen.wait_for("breaking")
        screen.press("q")
        eventually(lambda: screen.settle() or screen.process.poll() is not None)
        assert screen.process.returncode == 0


def test_both_work_together_from_a_git_url(sources, tmp_path, site):
    programs = install(tmp_path / "env", *(sources[name, "git"] for name in FOLDERS))
    assert run(programs / "python", programs / "cardwatch", "--version", cwd=programs).startswith("cardwatch")
    assert wraps_an_app(programs, site)
