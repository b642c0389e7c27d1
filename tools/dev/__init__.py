# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What c2's own make targets run: lint, tests, the demo, benchmarks and packages."""
