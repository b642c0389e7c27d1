# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The patches of the debug kernel."""

import pytest

from c2lab import LabError
from c2lab.system import kernel


def test_a_patch_that_no_longer_matches_is_an_error(tmp_path):
    (tmp_path / "cma.c").write_text("mutex_lock(&lock);\n")
    patch = ("cma.c", "s/mutex_lock(/mutex_lock_nested(/")
    kernel.apply_patches(tmp_path, [patch])
    assert (tmp_path / "cma.c").read_text() == "mutex_lock_nested(&lock);\n"
    with pytest.raises(LabError, match="patch of cma.c no longer matches"):
        kernel.apply_patches(tmp_path, [patch])
