"""Settings of the whole process, which a program may make and a library may not."""

import atexit
import gc
import os
import sys
import warnings
from importlib import import_module

from cardwatch.documents import raise_file_limit


def tune_process() -> None:
    # Importing httpx also imports click, rich and pygments for its own command, and no public setting stops that.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    atexit.register(gc.freeze)  # or the interpreter would walk every object once more as it exits
    raise_file_limit()
    # Sweeps hold thousands of parsed cards, which the default thresholds would have scanned over and over.
    gc.set_threshold(50_000, 20, 20)
    # joserfc warns at each use of this name, which is the one that the A2A SDKs sign with.
    warnings.filterwarnings("ignore", message="EdDSA is deprecated")


def load_http_quickly() -> None:
    """For a command that is about to fetch, while it has one thread.

    As it loads, aiohttp parses every root certificate twice, for default TLS contexts that cardwatch never uses.
    """
    if "aiohttp" in sys.modules:
        return
    roots = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    gc.disable()
    try:
        import_module("aiohttp")
    finally:
        gc.freeze()  # so far there are only modules, which are never garbage
        gc.enable()
        if roots is None:
            del os.environ["SSL_CERT_FILE"]
        else:
            os.environ["SSL_CERT_FILE"] = roots
