# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""libfabric's own tests, which Debian ships only as source."""

from c2lab import tree
from c2lab.paths import BUILD
from c2lab.steps import step

DIRECTORY = BUILD / "fabtests"

_BUILD = """
rm -rf "$1"
mkdir -p "$1/source"
cd "$1/source"
apt-get source --download-only --tar-only libfabric
tar --extract --strip-components=1 --no-same-owner --file libfabric_*.orig.tar.*z*
cd fabtests
[ -x configure ] || ./autogen.sh
./configure --prefix="$1" --disable-efa --disable-lpp CFLAGS=-O0
make -j"$(nproc)" install
touch "$1/built"
"""


def ensure_built():
    if not (DIRECTORY / "built").exists():
        tree.install(["autoconf", "automake", "libtool", "libfabric-dev"])
        step("building fabtests (once)", tree.command(["sh", "-ec", _BUILD, "sh", DIRECTORY]))
