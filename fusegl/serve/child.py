"""A child process that loads something once, and then calls functions on it, one at a time."""

import asyncio
import gc
import io
import multiprocessing
import os
import secrets
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from fusegl.api.resources import CacheInfo, cache_info
from fusegl.serve import channel, tether
from fusegl.serve.refusals import Refusal, logged

NO_CACHES = CacheInfo(0, 0, 0, 0)
_FIRST_FOLDER = Path.cwd()
_HASH_SEED = str(1 + secrets.randbelow(2**32 - 1))
_EXIT_SECONDS = 2  # for a model's atexit functions


class Job(NamedTuple):
    label: str  # for the log
    function: Callable[..., Any]  # takes what was loaded, and then the arguments
    arguments: tuple[Any, ...]


class Died(NamedTuple):
    status: int | None
    had_begun: bool


class Child:
    """The server's end. It starts out loading; `finish` gives the outcome of that, and then of each job."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self.caches = NO_CACHES
        self._thread = ThreadPoolExecutor(1)  # all that waits for the process
        _leave_a_deleted_folder()
        self._tether = tether.Tether()
        self._socket, theirs = socket.socketpair()
        with theirs, _main_module_hidden(), _one_hash_seed():
            # Spawned, as OpenGL doesn't survive a fork.
            arguments = theirs, load, self._tether.group
            self._process = multiprocessing.get_context("spawn").Process(target=_main, args=arguments)
            self._process.start()
        self._tether.hold(self._process.sentinel)
        self._work: asyncio.Future[Any] | None = self._aside(self._await_load)

    def begin(self, job: Job) -> None:
        self._work = self._aside(self._exchange, job)

    async def finish(self, timeout: float | None = None) -> Any:
        """A result, an exception or `Died`. After a TimeoutError or a cancellation, the work goes on."""
        assert self._work
        async with asyncio.timeout(timeout):
            outcome = await asyncio.shield(self._work)
        self._work = None  # an idle server holds no tensors
        return outcome

    async def kill(self) -> None:
        """Returns once the process has let go of its memory."""
        self._process.kill()
        self._hang_up()
        await self._aside(self._tether.cut)
        await self._aside(self._process.join)
        self._socket.close()

    def close(self) -> None:
        self._hang_up()
        if self._work is None:
            self._process.join(_EXIT_SECONDS)
        self._process.kill()
        self._tether.cut()
        self._thread.shutdown()
        self._process.join()
        self._socket.close()

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _aside(self, function: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        return asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    def _await_load(self) -> Any:
        # On Windows, the socket stays open if the process ends before it has fetched its end.
        if self._socket not in wait([self._socket, self._process.sentinel]):
            return self._died(had_begun=False)
        return self._outcome()

    def _exchange(self, job: Job) -> Any:
        try:
            channel.send(self._socket, job)
            channel.receive(self._socket)
        except OSError:
            return self._died(had_begun=False)
        return self._outcome()

    def _outcome(self) -> Any:
        try:
            outcome = channel.receive(self._socket)
            self.caches = channel.receive(self._socket)
        except (OSError, MemoryError):
            return self._died(had_begun=True)
        return outcome

    def _died(self, had_begun: bool) -> Died:
        self._process.join(_EXIT_SECONDS)
        return Died(self._process.exitcode, had_begun)


def _leave_a_deleted_folder() -> None:
    """No process can be spawned from one. The folder that has replaced it will do, if there is one."""
    try:
        os.getcwd()
    except FileNotFoundError:
        os.chdir(next(filter(Path.is_dir, (_FIRST_FOLDER, *_FIRST_FOLDER.parents))))


@contextmanager
def _main_module_hidden() -> Iterator[None]:
    """Else the child would run the script that started the server again."""
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def _one_hash_seed() -> Iterator[None]:
    """So that every child goes through a set of strings in the same order, as in numbering a vocabulary."""
    if os.environ.get("PYTHONHASHSEED", "").isdigit():
        yield
        return
    os.environ["PYTHONHASHSEED"] = _HASH_SEED
    try:
        yield
    finally:
        del os.environ["PYTHONHASHSEED"]


def _main(server: socket.socket, load: Callable[[], Any], group: int) -> None:
    tether.in_child(group)
    server.set_inheritable(False)
    if sys.platform != "win32":  # or a process that a model forks would hide this one's crash
        os.register_at_fork(after_in_child=server.close)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # else a kill would lose a model's prints
    loaded = None
    try:
        loaded = load()
        outcome: Any = set(getattr(loaded, "lost", ()))  # the models that it goes on without
    except Exception as error:
        outcome = error
    with server, suppress(ConnectionError):
        channel.send(server, outcome)
        while True:
            channel.send(server, cache_info())  # by now the last job's tensors are freed
            if not _do_next(server, loaded):
                gc.collect(1)  # an error's traceback may hold the tensors in a cycle


def _do_next(server: socket.socket, loaded: Any) -> bool:
    """Whether it succeeded."""
    job: Job = channel.receive(server)
    channel.send(server, "begun")
    try:
        outcome = job.function(loaded, *job.arguments)
    except Refusal as refusal:
        outcome = Refusal(str(refusal), refusal.status)  # without the traceback, which holds the tensors
    except BaseException as error:  # a model may call exit()
        outcome = logged(f"{job.label} failed", error)
    channel.send(server, outcome)
    return not isinstance(outcome, Refusal)
