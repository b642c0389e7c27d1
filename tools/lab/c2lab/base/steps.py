# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Long-running steps: their progress, their failures and their locks."""

import contextlib
import fcntl
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

Command = Sequence[str | Path]

HEARTBEAT_SECONDS = 10


class LabError(Exception):
    """A failure whose message tells the user all that there is to know."""


def read_patience() -> float:
    text = os.environ.get("C2_PATIENCE", "").strip() or "1"
    with contextlib.suppress(ValueError):
        if 0 < float(text) < 1000:
            return float(text)
    raise LabError(f"bad C2_PATIENCE '{text}': write a factor above 0 and below 1000, such as 2")


# Multiplies the time that the lab gives its guests. pytest imports this package for every project,
# so a bad value is refused only when a lab is asked for.
PATIENCE = 1.0
with contextlib.suppress(LabError):
    PATIENCE = read_patience()


def say(message: str) -> None:
    # In one write, since threads may speak at once.
    print(f"c2lab: {message}\n", end="", file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Escape what would let a guest's text steer the user's terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def tail(path: Path, lines: int = 20) -> str:
    return printable("\n".join(path.read_text(errors="replace").splitlines()[-lines:]))


def step(title: str, command: Command, cwd: Path | None = None) -> str:
    """Run a command and return its output, of which the user sees a sample now and then."""
    say(title)
    with tempfile.NamedTemporaryFile(prefix="c2lab-") as log:
        with subprocess.Popen(
            command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        ) as child:
            _watch(child, Path(log.name))
        if child.returncode:
            raise LabError(f"{title} failed:\n{tail(Path(log.name), 60)}")
        return Path(log.name).read_text(errors="replace")


def _watch(child: "subprocess.Popen[bytes]", log: Path) -> None:
    start = time.monotonic()
    while child.poll() is None:
        try:
            child.wait(HEARTBEAT_SECONDS)
        except subprocess.TimeoutExpired:
            say(f"  {time.monotonic() - start:3.0f} s  {tail(log, 1)[:80]}")


def output(command: Command) -> str:
    """Run a quick command and return its standard output."""
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise LabError(f"{shlex.join(map(str, command))} failed: {done.stderr.strip()}")
    return done.stdout


def become(command: Command) -> NoReturn:
    """Replace this process with a command."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvp(command[0], tuple(command))


@contextlib.contextmanager
def locked(path: Path, quietly: bool = False) -> Iterator[None]:
    """Keep other lab commands away from whatever the lock file stands for."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not quietly:
                say(f"waiting for another command to release {path}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _open_closed_streams() -> None:
    """The next file or socket to be opened would otherwise become a standard stream."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    # Without one, print() would put the lab's messages among a command's output.
    sys.stderr = sys.stderr or open(2, "w", closefd=False)


def run_main(main: Callable[[], int]) -> NoReturn:
    """Exit with the status of an entry point, sparing the user a traceback."""
    _open_closed_streams()
    try:
        read_patience()
        sys.exit(main())
    except (LabError, OSError) as error:
        say(str(error))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
