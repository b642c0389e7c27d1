# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""The quick set of fabtests, for the verbs provider. The RoCE port passes all that rxe does."""

import re

import pytest

import fabtests
from probes import ROCE, RXE, carrying

PASSED_BY_NEITHER = re.compile(r"XXX")


@pytest.fixture(autouse=True, scope="module")
def built():
    fabtests.ensure_built()


@pytest.mark.lab(ROCE)
@pytest.mark.parametrize("group", ["unit", "functional", "short"])
def test_roce_passes(lab, group):
    commands = [each for each in fabtests.commands(group) if not PASSED_BY_NEITHER.match(each)]
    assert commands
    with carrying(lab, 0 if group == "unit" else 1 << 20):
        failures = [str(end) for each in commands for end in fabtests.run(lab, group, each)]
    assert not failures, "\n".join(failures)


@pytest.mark.lab(RXE)
def test_rxe_does_not_pass_the_rest(lab):
    for group in "unit", "functional", "short":
        for command in filter(PASSED_BY_NEITHER.match, fabtests.commands(group)):
            assert fabtests.run(lab, group, command), command
