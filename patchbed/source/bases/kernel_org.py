"""kernel.org, or a mirror of it.

Releases are in /pub/linux/kernel/vX.x/, beside a list of their sums. Release candidates and
linux-next are only served by git.kernel.org, which makes a tarball of a tag on request.
"""

import functools
import gzip
import hashlib
import json
import re
import zlib
from collections.abc import Callable, Generator
from http.client import HTTPException
from pathlib import Path
from typing import IO, Any
from urllib.error import HTTPError, URLError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from patchbed import process
from patchbed.errors import HostError
from patchbed.progress import Progress
from patchbed.settings import BuildSettings
from patchbed.source import limits
from patchbed.source.bases import archive, names
from patchbed.source.bases.archive import Answer, Offer
from patchbed.source.bases.names import Name

SECONDS_TO_ANSWER = 10
MAX_LISTING_BYTES = 8 << 20  # of sha256sums.asc and releases.json
MAX_UNPACKED_BYTES = 8 << 30
SUM = re.compile(r"(?m)^([0-9a-f]{64}) +(linux-(\d+\.\d+)(\.\d+)?\.tar\.xz)\s*$")
MONIKERS = {names.MAINLINE: "mainline", names.NEXT: "linux-next"}  # in releases.json
FAILURES = OSError, HTTPException, ValueError  # ValueError: a setting that is not a URL.


def ask(name: Name, settings: BuildSettings) -> Answer:
    if settings.mirror.lower() == "none":
        return Answer()
    try:
        if name.wanted in names.CHANNELS:
            name = Name(_current(name.wanted, settings.releases))
        if names.is_candidate(name.wanted) or names.SNAPSHOT.fullmatch(name.wanted):
            return _snapshot(name.wanted, settings.snapshots.rstrip("/"))
        return _release(name, settings.mirror.rstrip("/"))
    except HostError as error:
        return Answer(trouble=str(error))


def _current(channel: str, url: str) -> str:
    """Return the version that releases.json gives for mainline, stable or next."""
    try:
        listing = json.loads(_read(url) or "")
        versions = {row["moniker"]: row["version"] for row in listing["releases"]}
        stable = channel == names.STABLE
        version = listing["latest_stable"]["version"] if stable else versions[MONIKERS[channel]]
        if names.BRANCH.fullmatch(version):
            return f"{version}.0"
        if names.VERSION.fullmatch(version) or names.SNAPSHOT.fullmatch(version):
            return str(version)
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise HostError(f"{url} does not say which version {channel} is")


def _release(name: Name, mirror: str) -> Answer:
    folder = f"{mirror}/v{name.wanted.partition('.')[0]}.x"
    if (sums := _read(f"{folder}/sha256sums.asc")) is None:
        return Answer()
    if not (rows := SUM.findall(sums)):
        raise HostError(f"{folder}/sha256sums.asc lists no release of Linux")
    listed = {branch + (point or ".0"): (file, sha256) for sha256, file, branch, point in rows}
    if not (version := max(filter(name.accepts, listed), key=names.order, default="")):
        return Answer(others=list(listed))
    file, sha256 = listed[version]
    download = functools.partial(_download, f"{folder}/{file}", file, sha256)
    return Answer(Offer(f"{names.KERNEL_ORG}:{version}", version, download))


def _snapshot(version: str, server: str) -> Answer:
    file = f"linux-{version}.tar.gz"
    if names.is_candidate(version):
        url = f"{server}/torvalds/t/{file}"
    else:
        repository = "pub/scm/linux/kernel/git/next/linux-next.git"
        url = f"{server}/{repository}/snapshot/linux-next-{version}.tar.gz"
    if _read(url, method="HEAD") is None:
        return Answer()
    download = functools.partial(_download, url, file, "")
    return Answer(Offer(f"{names.KERNEL_ORG}:{version}", version, download))


def _read(url: str, method: str = "GET") -> str | None:
    """Return a small file, or None if the server has none."""
    try:
        chunks = _body(url, method, MAX_LISTING_BYTES)
        parts = limits.download(chunks, limit=MAX_LISTING_BYTES, seconds=SECONDS_TO_ANSWER)
        return b"".join(parts).decode(errors="replace")
    except FAILURES as error:
        if isinstance(error, HTTPError) and error.code == 404:
            return None
        if isinstance(error, URLError) and isinstance(error.reason, FileNotFoundError):
            return None  # a file: URL
        raise HostError(f"cannot read {url}: {_reason(error)}") from None


def _download(url: str, file: str, published: str, folder: Path, progress: Progress) -> Path:
    digest, limit, announced = hashlib.sha256(), archive.MAX_TARBALL_BYTES, list[int]()
    chunks = _body(url, "GET", limit, announced.append)
    try:
        with progress.step(f"downloading {url}"), (folder / file).open("wb") as saved:
            for chunk in limits.download(chunks, limit=limit, seconds=archive.SECONDS_TO_DOWNLOAD):
                saved.write(chunk)
                digest.update(chunk)
                progress.received(saved.tell(), announced[0])
    except FAILURES as error:
        raise HostError(f"the download of {url} failed: {_reason(error)}") from None

    if not published:
        progress.say(f"kernel.org publishes no sum for {file}: checking its CRC and its version")
    elif (actual := digest.hexdigest()) != published:
        raise HostError(f"{url} has the SHA-256 {actual}, not the published {published}")
    if _unpacked_size(url, folder / file) > MAX_UNPACKED_BYTES:
        raise HostError(f"{url} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GiB")
    return folder / file


def _unpacked_size(url: str, file: Path) -> int:
    """Return the size of the tar file, or stop counting at the limit. This checks a gzip's CRC."""
    try:
        if file.suffix == ".xz":
            totals = process.run(["xz", "--robot", "--list", file]).splitlines()[-1]
            return int(totals.split("\t")[4])
        with gzip.open(file) as tar:
            return tar.seek(MAX_UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error, process.CommandFailed) as error:
        raise HostError(f"the download of {url} is damaged: {error}") from None


class _Redirects(HTTPRedirectHandler):
    def redirect_request(self, req: Request, fp: IO[bytes], *rest: Any, **more: Any) -> Any:
        fp.close()  # urllib would read the body of a redirect, however long it is.
        if request := super().redirect_request(req, fp, *rest, **more):
            request.method = req.get_method()  # Before Python 3.13, a HEAD would become a GET.
        return request


def _body(
    url: str, method: str, limit: int, on_size: Callable[[int], object] = lambda _: None
) -> Generator[bytes, None, None]:
    """Yield a server's answer. `on_size` first gets the size that it announces, or 0."""
    request, received = Request(url, method=method), 0
    with build_opener(_Redirects).open(request, timeout=archive.SECONDS_WITHOUT_DATA) as response:
        if method == "HEAD":
            return
        if (size := int(response.headers.get("Content-Length", 0))) > limit:
            raise limits.TooLarge(limit)
        on_size(size)
        while chunk := response.read1(limits.CHUNK):
            received += len(chunk)
            yield chunk
    if received < size:
        raise ConnectionError(f"it ended at {received} of {size} bytes")


def _reason(error: Exception) -> str:
    return str(error.reason if type(error) is URLError else error)
