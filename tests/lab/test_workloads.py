# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Which failures of perftest get another try."""

from unittest.mock import Mock

import pytest

from c2lab.base.steps import LabError
from dev import workloads

REFUSED = "Event: RDMA_CM_EVENT_REJECTED; error: -111.\n"
TOO_SOON = LabError(REFUSED + "Failed to connect RDMA CM events.")


def test_a_client_that_called_too_soon_gets_a_new_server():
    server, client = Mock(), Mock(**{"run.side_effect": [TOO_SOON, "report"]})
    assert workloads.perftest(server, client, ["ib_read_lat", "-R"]) == "report"
    assert server.serve.call_count == 2
    server.serve.return_value.close.assert_called_once()


@pytest.mark.parametrize("error, tries", [(TOO_SOON, 3), (LabError(REFUSED), 1)])
def test_other_and_lasting_failures_are_reported(error, tries):
    client = Mock(**{"run.side_effect": error})
    with pytest.raises(LabError, match="REJECTED"):
        workloads.perftest(Mock(), client, ["ib_read_lat", "-R"])
    assert client.run.call_count == tries
