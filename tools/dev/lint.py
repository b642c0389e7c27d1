# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The static checks. Each raises LabError with its findings."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from c2lab.base.paths import CHECKOUT, PACKAGE
from c2lab.base.steps import LabError, say, step
from c2lab.system import build, kernel

from . import builds
from .layers import check_layers

_SOURCE_DIRECTORIES = (
    ".ci Documentation/examples drivers include lib tests tools userspace-provider".split()
)
_MAX_LINES = 600
_MAX_COLUMNS = 100
_TIDY_CONFIG = CHECKOUT / ".clang-tidy"
_LICENCE = re.compile(r"SPDX-License-Identifier: .*GPL-2\.0.* OR BSD-2-Clause")


def _files() -> list[Path]:
    paths = [CHECKOUT / "setup.py"]
    paths += [path for name in _SOURCE_DIRECTORIES for path in (CHECKOUT / name).rglob("*")]
    return sorted(path for path in paths if path.is_file() and "__pycache__" not in path.parts)


def _scripts(interpreter: bytes) -> list[Path]:
    return [path for path in _files() if re.match(b"#!.*" + interpreter, path.read_bytes())]


def _c_family() -> list[Path]:
    return [path for path in _files() if path.suffix in (".c", ".cc", ".h")]


def _python() -> list[Path]:
    return sorted({*_scripts(b"python"), *(path for path in _files() if path.suffix == ".py")})


def _shell() -> list[Path]:
    return _scripts(rb"sh\b")


def conventions() -> None:
    say("checking licences and file sizes")
    findings = []
    for path in (*_c_family(), *_python(), *_shell()):
        lines = path.read_text().splitlines()
        if not any(map(_LICENCE.search, lines[:2])):
            findings.append(f"{path}: no SPDX line")
        if any(len(line.expandtabs()) > _MAX_COLUMNS for line in lines):
            findings.append(f"{path}: wider than {_MAX_COLUMNS} columns")
        if len(lines) > _MAX_LINES:
            findings.append(f"{path}: longer than {_MAX_LINES} lines")
    if findings:
        raise LabError("\n".join(findings))


def clang_format() -> None:
    step("clang-format", ["clang-format", "--dry-run", "--Werror", *_c_family()])


def _translation_units() -> dict[Path, Path]:
    """Return files that cover all C++ sources between them, each with its build directory."""
    remaining = {path for path in _files() if path.suffix == ".cc"}
    units = {}
    for directory in (build.USER, builds.UNIT):
        for entry in json.loads((directory / "compile_commands.json").read_text()):
            unit = Path(entry["file"])
            # A unity build's file includes several, whose headers are then parsed only once.
            covered = {unit, *map(Path, re.findall(r'#include "(.*\.cc)"', unit.read_text()))}
            if covered & remaining:
                units[unit] = directory
                remaining -= covered
    # For a file that CMake does not compile, clang-tidy borrows the flags of a neighbour.
    return units | dict.fromkeys(sorted(remaining), builds.UNIT)


def clang_tidy() -> None:
    """Runs only on CPU time that nothing else wants, so that tests can run meanwhile."""
    builds.user_space()
    builds.unit_tests()
    sources = _translation_units()
    say(f"clang-tidy on {len(sources)} translation units")
    # To clang-tidy, the sources in a unity file are headers.
    (headers,) = re.findall(r"^HeaderFilterRegex: '(.*)'", _TIDY_CONFIG.read_text(), re.MULTILINE)
    command = [
        *(*builds.IN_IDLE_TIME, "clang-tidy", "--quiet", f"--config-file={_TIDY_CONFIG}"),
        *(rf"--header-filter={headers}|\.cc$", "--checks=-bugprone-suspicious-include"),
        *("--warnings-as-errors=*", "--extra-arg=-Wno-unknown-warning-option"),
    ]

    def findings(source: Path) -> str:
        done = subprocess.run(
            [*command, "-p", sources[source], source], capture_output=True, text=True
        )
        return done.stdout + done.stderr if done.returncode else ""

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        if report := "".join(pool.map(findings, sources)):
            raise LabError(report)


def sparse() -> None:
    """Build the module afresh, since make repeats no warning of the compiler or of objtool."""
    with tempfile.TemporaryDirectory() as directory:
        command = [*build.module_command(kernel.find(), Path(directory)), "C=1", "W=1"]
        log = step("sparse, and the module's warnings", command)
    headers = str(kernel.find().headers.resolve().parent)
    warnings = [
        line
        for line in log.splitlines()
        if re.search(r"\b(warning|error):", line, re.IGNORECASE) and not line.startswith(headers)
    ]
    if warnings:
        raise LabError("\n".join(warnings))


def flake8() -> None:
    step("flake8", ["flake8", *_python()], cwd=CHECKOUT)


def mypy() -> None:
    sources = [path for path in _python() if not path.is_relative_to(CHECKOUT / "tests")]
    guests = [path for path in sources if path.is_relative_to(PACKAGE / "machines/guest")]
    modules = [path for path in sources if path.suffix == ".py" and path not in guests]
    step("mypy", ["mypy", *modules], cwd=CHECKOUT)
    step("mypy on the agent", ["mypy", "--no-namespace-packages", *guests], cwd=CHECKOUT)
    # Each is __main__, and mypy takes only one of a name.
    for script in sorted(set(sources) - {*modules, *guests}):
        step(f"mypy on {script.name}", ["mypy", script], cwd=CHECKOUT)


def shellcheck() -> None:
    step("shellcheck", ["shellcheck", *_shell()])


QUICK_CHECKS: list[Callable[[], None]] = [
    conventions, check_layers, clang_format, flake8, mypy, shellcheck, sparse
]
