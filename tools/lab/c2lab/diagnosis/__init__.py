# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Finds out what happened: findings, health, the verdict, timelines and captures."""
