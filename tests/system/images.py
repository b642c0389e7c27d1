# SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
"""Writes container images."""

import hashlib
import io
import json
import tarfile


def tar_of(files):
    """Each is its contents, or a directory."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, contents in files.items():
            if isinstance(contents, bytes):
                (entry := tarfile.TarInfo(name)).size = len(contents)
                archive.addfile(entry, io.BytesIO(contents))
            else:
                archive.add(contents, name)
    return buffer.getvalue()


def save_image(path, layers, variables):
    """As 'docker save' does."""
    digests = [hashlib.sha256(layer).hexdigest() for layer in layers]
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{digest}" for digest in digests]}
    settings = {"architecture": "amd64", "os": "linux", "config": {"Env": variables}}
    manifest = [{"Config": "config.json", "RepoTags": ["test:latest"], "Layers": digests}]
    files = {"config.json": settings | {"rootfs": rootfs}, "manifest.json": manifest}
    files = {name: json.dumps(value).encode() for name, value in files.items()}
    path.write_bytes(tar_of(files | dict(zip(digests, layers))))
