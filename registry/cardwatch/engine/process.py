"""Running the engine as the whole job of a process, which ends soon after it is told to."""

import asyncio
import contextlib
import ctypes
import gc
import os
import signal
import sys
import threading

from cardwatch.engine.service import Engine
from cardwatch.registry import Registry
from cardwatch.system.loop import run

_SECONDS_TO_STOP = 3.0
# A transaction gives up the interpreter at each statement, and waits this long for it behind a busy thread.
_SWITCH_INTERVAL = 0.001
_M_ARENA_MAX = -8


def _end_soon(registry: Registry) -> None:
    """A thread cannot be interrupted, so one that hangs is left behind. That is as safe as any crash."""
    last_steps = (
        threading.Timer(_SECONDS_TO_STOP - 0.5, registry.prover.close),
        threading.Timer(_SECONDS_TO_STOP, os._exit, [0]),
    )
    for timer in last_steps:
        timer.daemon = True
        timer.start()


async def _run_until_stopped(engine: Engine, registry: Registry) -> None:
    loop = asyncio.get_running_loop()

    def signalled(*_: object) -> None:
        _end_soon(registry)
        if not loop.is_closed():
            loop.call_soon_threadsafe(engine.stop)

    async def stop_in_time() -> None:
        await engine.stopping.wait()  # which also happens without a signal, when it makes way for another engine
        _end_soon(registry)

    # Unlike the loop's own handlers, these run even while something holds up the loop.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signalled)
    watcher = asyncio.create_task(stop_in_time())
    try:
        await engine.run()
    finally:
        watcher.cancel()
        registry.prover.close()  # which frees the threads that wait for proofs


def _keep_memory_level() -> None:
    # A command's thresholds put off a full collection for hours, and cards that are caught in cycles pile up meanwhile.
    gc.freeze()
    gc.set_threshold(gc.get_threshold()[0], 1, 1)
    # glibc gives each thread a heap of its own, and each would keep as much as its largest job ever took.
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def run_as_process(engine: Engine, registry: Registry) -> None:
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    _keep_memory_level()
    try:
        run(_run_until_stopped(engine, registry))
    finally:
        if not engine.stopping.is_set():  # it could not start, and the process goes on to say why
            sys.setswitchinterval(switch_interval)
            for number, handler in handlers.items():
                signal.signal(number, handler)
