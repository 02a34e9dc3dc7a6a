import os
import shutil
import subprocess

import pytest

from tests.support.calls import Desk


@pytest.fixture
def desk(site, registry):
    return Desk(site, registry)


@pytest.fixture
def curl(tmp_path):
    """Runs a curl line in a shell, in the test's own folder, and returns what it prints."""
    if not shutil.which("curl"):
        pytest.skip("curl is not installed")

    def run(line, **variables):
        return subprocess.check_output(["sh", "-c", line], cwd=tmp_path, env=os.environ | variables, text=True)

    return run
