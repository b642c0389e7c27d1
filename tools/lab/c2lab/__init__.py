# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The c2 lab: builds the guest system, then starts and drives guests."""
