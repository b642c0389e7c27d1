# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""'make bench'. Documentation/reference/benchmarks.md describes the method."""
