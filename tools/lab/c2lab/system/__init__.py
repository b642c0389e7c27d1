# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Makes the guests' system: the Debian tree, the kernels, and c2's own build for them."""
