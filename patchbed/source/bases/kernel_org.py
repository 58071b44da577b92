"""kernel.org, or a mirror of it.

Releases are in /pub/linux/kernel/vX.x/, beside a list of their sums. Release candidates and
linux-next are only served by git.kernel.org, which makes a tarball of a tag on request.
"""

import functools
import hashlib
import json
import queue
import re
import threading
import time
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from patchbed import process
from patchbed.errors import HostError
from patchbed.progress import Progress
from patchbed.settings import BuildSettings
from patchbed.source.bases import archive, names
from patchbed.source.bases.archive import Answer, Offer
from patchbed.source.bases.names import Name

SECONDS_TO_ANSWER = 10
CHUNK = 1 << 20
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
    """The version that releases.json gives for mainline, stable or next."""
    try:
        listing = json.loads(_read(url) or "")
        versions = {row["moniker"]: row["version"] for row in listing["releases"]}
        stable = channel == names.STABLE
        version = listing["latest_stable"]["version"] if stable else versions[MONIKERS[channel]]
        if names.BRANCH.fullmatch(version):
            return f"{version}.0"
        if names.VERSION.fullmatch(version) or names.SNAPSHOT.fullmatch(version):
            return str(version)
    except (ValueError, LookupError, TypeError):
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
    """A small file, or None if the server has none."""
    results: queue.SimpleQueue[bytes | Exception] = queue.SimpleQueue()

    def fetch() -> None:
        try:
            with urlopen(Request(url, method=method), timeout=SECONDS_TO_ANSWER) as response:
                results.put(response.read())
        except FAILURES as error:
            results.put(error)

    # In a thread, since urlopen's timeout covers neither the name lookup nor a slow answer.
    threading.Thread(target=fetch, daemon=True).start()
    try:
        result = results.get(timeout=SECONDS_TO_ANSWER)
    except queue.Empty:
        result = TimeoutError("timed out")
    if isinstance(result, bytes):
        return result.decode(errors="replace")
    if isinstance(result, HTTPError) and result.code == 404:
        return None
    if isinstance(result, URLError) and isinstance(result.reason, FileNotFoundError):
        return None  # a file: URL
    raise HostError(f"cannot read {url}: {_reason(result)}")


def _download(url: str, file: str, published: str, folder: Path, progress: Progress) -> Path:
    progress.say(f"downloading {url}")
    deadline, digest = time.monotonic() + archive.SECONDS_TO_DOWNLOAD, hashlib.sha256()
    try:
        with (
            urlopen(url, timeout=archive.SECONDS_WITHOUT_DATA) as response,
            (folder / file).open("wb") as saved,
        ):
            size = int(response.headers.get("Content-Length", 0))
            while chunk := response.read1(CHUNK):
                saved.write(chunk)
                digest.update(chunk)
                progress.received(saved.tell(), size)
                if time.monotonic() > deadline:
                    raise archive.too_slow(url)
            if saved.tell() < size:
                raise HostError(f"the download of {url} ended at {saved.tell()} of {size} bytes")
    except FAILURES as error:
        raise HostError(f"the download of {url} failed: {_reason(error)}") from None

    if not published:
        progress.say(f"kernel.org publishes no sum for {file}: checking its CRC and its version")
        try:
            process.run(["gzip", "--test", folder / file])
        except process.CommandFailed as error:
            raise HostError(f"the download of {url} is damaged: {error.stderr}") from None
    elif (actual := digest.hexdigest()) != published:
        raise HostError(f"{url} has the SHA-256 {actual}, not the published {published}")
    return folder / file


def _reason(error: Exception) -> str:
    return str(error.reason if type(error) is URLError else error)
