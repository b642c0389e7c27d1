# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What every part of the lab uses: its paths, its steps, its options and its state."""
