# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The package is described in pyproject.toml."""

import tempfile

from setuptools import setup

# setuptools would keep build/lib, and put files that have since left the tree into the next wheel.
with tempfile.TemporaryDirectory() as directory:
    setup(options={"build": {"build_base": directory}})
