# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""What 'make bench' measures for a row, and how it judges the figures."""

from dev.bench import plan, plot, report
from dev.bench.subject import HOST, column_of


def planned(wanted):
    measures = [measure for group in plan.groups(wanted) for measure in group.measures]
    return [(name, measure.keys) for measure in measures for name in measure.subjects]


def row_with(key):
    return next(row for row in report.ROWS if row.key == key)


def test_each_figure_has_a_measure():
    wanted = plot.needs().union(*(row.needs() for row in report.ROWS))
    given = {(column_of(name), key) for name, keys in planned(wanted) for key in keys}
    assert {column for column, _ in wanted - given} <= {HOST}


def test_a_row_alone_takes_only_its_own_labs_and_measures():
    subjects = [name for name, _ in planned(row_with("plain_send_p99_64").needs())]
    assert subjects == ["siw", "rxe", "c2 --keep-priority", "roce --keep-priority"]


def test_each_port_is_held_against_the_better_peer():
    figures = {"c2": [400, 1, 500], "roce": [399], "siw": [100], "rxe": [50], HOST: [1000]}
    samples = {name: {"nvme_random": figures.get(name, [9000])} for name in report.COLUMNS}
    row = row_with("nvme_random")
    assert row.missed_by(samples) == ["roce"]
    assert report.table([row], samples).endswith("| 4; 3.99 | ≥ 4: missed by roce |")


def test_a_lower_figure_is_held_against_the_lowest():
    figures = {"c2": [20], "roce": [21], "siw": [100], "rxe": [900]}
    samples = {name: {"read_latency_64": values} for name, values in figures.items()}
    assert row_with("read_latency_64").missed_by(samples) == ["roce"]


def test_a_row_without_a_figure_is_missed():
    assert row_with("idle").missed_by({"c2": {"idle": [0.0]}, "roce": {}}) == ["roce"]
    no_peer = {"c2": {"nvme_random": [5.0]}, "roce": {"nvme_random": [5.0]}, "siw": {}}
    assert row_with("nvme_random").missed_by(no_peer) == ["c2", "roce"]
