"""Finding a base's source: the distribution's tarball, or else kernel.org's."""

import hashlib
import re
import shutil
from pathlib import Path

from patchbed import cache
from patchbed.errors import HostError
from patchbed.progress import Progress


def at_hand(tarballs: Path) -> list[str]:
    """The bases that need no download."""
    names = (path.name for path in tarballs.glob("linux-source-*.tar.xz"))
    return [name.removeprefix("linux-source-").removesuffix(".tar.xz") for name in names]


def find(base: str, *, tarballs: Path, mirror: str, progress: Progress) -> Path:
    packaged = tarballs / f"linux-source-{base}.tar.xz"
    if packaged.exists():
        return packaged

    def fill(folder: Path) -> None:
        try:
            _download(base, f"{mirror.rstrip('/')}/v{base.split('.')[0]}.x", folder, progress)
        except OSError as error:
            raise HostError(
                f"there is no {packaged}, and the download from {mirror} failed: {error}\n"
                f"Install linux-source-{base}, or name a tree with --source."
            ) from None

    return next(cache.entry("downloads", base, fill, progress).glob("*.tar.xz"))


def _download(base: str, url: str, folder: Path, progress: Progress) -> None:
    """Fetch the newest point release, and check it against the published sum."""
    from urllib.request import urlopen

    with urlopen(f"{url}/sha256sums.asc", timeout=60) as response:
        sums = response.read().decode(errors="replace")
    pattern = rf"^([0-9a-f]{{64}}) +(linux-{re.escape(base)}(?:\.(\d+))?\.tar\.xz)\s*$"
    releases = re.findall(pattern, sums, re.MULTILINE)
    if not releases:
        raise HostError(f"{url}/sha256sums.asc lists no release of Linux {base}")
    published, name, _ = max(releases, key=lambda release: int(release[2] or 0))

    progress.say(f"downloading {url}/{name}")
    with urlopen(f"{url}/{name}", timeout=60) as response, (folder / name).open("w+b") as file:
        shutil.copyfileobj(response, file)
        file.seek(0)
        actual = hashlib.file_digest(file, "sha256").hexdigest()
    if actual != published:
        raise HostError(f"{name} has the SHA-256 {actual}, not the published {published}")
