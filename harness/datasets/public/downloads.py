"""Fetches one public file, from its repository or from a mirror."""

import gzip
import lzma
import os
import re
import tempfile
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import pooch

from harness.datasets.public.sources import PublicFile, Source
from harness.errors import InputError, summary

UPSTREAM = "https://raw.githubusercontent.com"
_OPENERS: dict[str, Any] = {".xz": lzma.open, ".gz": gzip.open}
_PATIENCE_SECONDS = 30


def _unpacked(size: int, address: str, output: str, _: object) -> None:
    """Checksums are of the content, since a mirror packs it in its own way."""
    with tempfile.TemporaryDirectory(dir=Path(output).parent) as folder:
        if re.match(r"https?://", address, re.IGNORECASE):
            pooch.HTTPDownloader(timeout=_PATIENCE_SECONDS)(address, str(packed := Path(folder) / "packed"), None)
        else:
            packed = Path(address.removeprefix("file://")).expanduser()
        with _OPENERS.get(Path(address).suffix, open)(packed, "rb") as content:
            Path(output).write_bytes(content.read(size + 1))


def download(file: PublicFile, source: Source, folder: Path) -> Path:
    if mirror := os.environ.get("TUNEBENCH_MIRROR", "").strip():
        address = f"{mirror.rstrip('/')}/{file.mirrored}"
        advice = f"check TUNEBENCH_MIRROR, which is {mirror}"
    else:
        address = f"{UPSTREAM}/{source.repository}/{source.commit}/{file.path}"
        advice = "without access to it, set TUNEBENCH_MIRROR to a folder or a URL that has a copy"
    pooch.get_logger().setLevel("WARNING")
    name = file.mirrored.removesuffix(".xz").replace("/", "-")
    try:
        return Path(pooch.retrieve(address, file.sha256, name, folder, downloader=partial(_unpacked, file.size)))
    except (OSError, ValueError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = "it is not the published file" if "hash of downloaded file" in str(error) else summary(error)
        raise InputError(f"cannot download {address}: {cause}; {advice}") from None
