# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""python3 -m c2lab"""

from .cli import main

main()
