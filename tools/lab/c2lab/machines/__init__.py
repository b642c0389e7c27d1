# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Runs the machines: the supervisor, QEMU, what a guest boots from, and its shares."""
