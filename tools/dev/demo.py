# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""'make demo': boots two guests and shows unmodified RDMA programs running between them."""

from c2lab.base.steps import run_main
from c2lab.lab import Lab

from . import workloads


def _show(title: str, text: str) -> None:
    print(f"\n== {title}\n{text.rstrip()}", flush=True)


def _demonstrate(device: str, wire: str) -> None:
    print(f"\n==== {wire}", flush=True)
    with Lab(name="demo", device=device, strict=True) as lab:
        for command in ("lspci -nnk -d 18b8:", "ibv_devinfo"):
            _show(f"a: {command}", lab.a.run(command).stdout)
        _show("rping from b to a", workloads.rping(lab.a, lab.b, count=3).stdout)
        for command in ("ib_send_lat -R -s 64 -n 2000", "ib_write_bw -R -s 65536 -n 5000"):
            report = workloads.perftest(lab.a, lab.b, command.split()).stdout
            _show(f"{command} from b to a", report[report.index(" #bytes"):])


def main() -> int:
    _demonstrate("roce", "RoCE v2")
    _demonstrate("c2", "iWARP")
    print("\nFor guests of your own: tools/c2lab up && tools/c2lab shell a")
    return 0


if __name__ == "__main__":
    run_main(main)
