# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Talks to the guests and their adapters: commands, streams, users and faults."""
