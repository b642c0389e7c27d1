# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Remembers which stages of 'make test-all' have passed, and on which tree."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_NOT_SOURCE = {".git", ".cache", ".mypy_cache", ".pytest_cache", "__pycache__"}
# Variables that change what a stage does: C2_FUZZ_SECONDS, C2LINK_SEEDS, PYTEST_ADDOPTS and so on.
_SETTINGS = ("C2", "GTEST_", "PYTEST_ADDOPTS")


def _source_files(checkout: Path) -> Iterator[Path]:
    for directory, subdirectories, names in os.walk(checkout):
        left_out = _NOT_SOURCE | {"build"} if Path(directory) == checkout else _NOT_SOURCE
        subdirectories[:] = set(subdirectories) - left_out
        yield from (Path(directory, name) for name in names)


def tree_digest(checkout: Path) -> str:
    """Cover each file's name, mode and content, committed or not, and the tests' settings."""
    digest = hashlib.sha256()
    for path in sorted(_source_files(checkout)):
        # An editor's lock is a dangling link, and its temporary files come and go.
        with contextlib.suppress(FileNotFoundError):
            content = path.read_bytes() if path.is_file() else b""
            digest.update(repr((path.relative_to(checkout), path.stat().st_mode, content)).encode())
    settings = sorted(item for item in os.environ.items() if item[0].startswith(_SETTINGS))
    digest.update(repr(settings).encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class Passes:
    """A directory with a file for each stage that passed, which holds the digest of the tree."""

    checkout: Path
    directory: Path

    def has_passed(self, stage: str) -> bool:
        record = self.directory / stage
        return record.exists() and record.read_text() == tree_digest(self.checkout)

    def begin(self, stage: str) -> str:
        """Forget an earlier pass, and return the digest to give to record_pass()."""
        (self.directory / stage).unlink(missing_ok=True)
        return tree_digest(self.checkout)

    def record_pass(self, stage: str, digest: str) -> None:
        """A stage during which the tree changed has tested neither the old tree nor the new."""
        if digest == tree_digest(self.checkout):
            self.directory.mkdir(parents=True, exist_ok=True)
            (self.directory / stage).write_text(digest)
