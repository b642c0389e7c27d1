# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""How a lab divides the host's CPUs."""

import pytest

from c2lab import Lab


@pytest.mark.parametrize(
    "options, host_cpus, own, for_polling",
    [
        ({}, 1, [[0], [0]], [[], []]),
        ({}, 2, [[0], [1]], [[1], [0]]),
        ({}, 4, [[0, 1], [2, 3]], [[0, 1], [2, 3]]),
        ({"cpus": 2}, 2, [[0, 1], [0, 1]], [[], []]),
        ({"cpus": 2}, 4, [[0, 1], [2, 3]], [[2, 3], [0, 1]]),
        ({"nodes": 3}, 3, [[0], [1], [2]], [[], [], []]),
        ({"device": "c2,siw"}, 2, [[0], [1]], [[], []]),
    ],
)
def test_an_adapter_polls_only_where_no_guest_is_at_work(options, host_cpus, own, for_polling):
    config, allowed = Lab(**options).config, set(range(host_cpus))
    assert [config.host_cpus(node, allowed) for node in config.nodes] == own
    assert [config.poll_cpus(node, allowed) for node in config.nodes] == for_polling
