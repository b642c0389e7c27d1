# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""An installed lab's plugin is found by its entry point, which a checkout does not have."""

pytest_plugins = ["c2lab.pytest_plugin", "pytester"]
