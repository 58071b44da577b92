"""Programs from a newer Debian than the host, unpacked into the cache. This needs no root.

Each runs on the C library of its own suite, through that library's loader.
"""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from patchbed import cache, doctor, process
from patchbed.errors import HostError
from patchbed.progress import Progress

RECIPE = 1  # Raise it when the same package should give a different cache entry.
HOST_ARCHIVE = re.compile(r"(?m)^'(.*/debian(?:-security)?(?:\.list)?/)dists/[^/]+/main/")

# apt reads this after the host's configuration, whose proxies apply and whose hooks must not.
APT_CONF = """\
#clear APT::Update;
#clear DPkg;
Dir::Etc::sourcelist "{state}/sources.list";
Dir::Etc::sourceparts "-";
Dir::Etc::preferences "-";
Dir::Etc::preferencesparts "-";
Dir::State "{state}";
Dir::State::lists "{state}/lists";
Dir::State::status "{state}/status";
Dir::Cache "{state}";
Dir::Cache::archives "{state}";
APT::Default-Release "";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Acquire::Languages "none";
Acquire::http::Timeout "60";
"""

LAUNCHER = """\
#!/bin/sh
root=${{0%/bin/*}}/root
exec "$root/{loader}" --library-path "$root/{libraries}" "$root/usr/bin/{program}" "$@"
"""


@dataclass(frozen=True)
class Package:
    name: str  # also that of its program
    suite: str
    libc_only: bool = False  # The program needs none of the package's other dependencies.


def fetch(package: Package, *, needed_for: object, progress: Progress) -> Path:
    """Return a folder whose bin/ has the program.

    A suite changes over time, so it is asked again for each new value of `needed_for`.
    """

    def fill(entry: Path) -> None:
        doctor.require([doctor.APT, doctor.DPKG_DEB, doctor.DEBIAN_KEYRING])
        progress.say(f"fetching {package.name} from Debian {package.suite}")
        with tempfile.TemporaryDirectory(dir=entry) as state:
            for deb in _download(package, Path(state)):
                process.run(["dpkg-deb", "--extract", deb, entry / "root"])
        _write_launcher(package, entry)

    return cache.entry("tools", cache.digest(RECIPE, package, needed_for), fill, progress)


def host_archives() -> list[str]:
    """The mirrors of Debian's archives that the host's apt uses."""
    query = ["--option=pkgCacheFile::Generate=false", "--print-uris", "update"]
    return sorted(set(HOST_ARCHIVE.findall(process.run(["apt-get", *query]))))


def source_line(suite: str) -> str:
    """apt's source for a suite, on the mirror that the host uses."""
    if not (mirror := next((uri for uri in host_archives() if "debian-security" not in uri), None)):
        raise HostError("this host's apt has no source for Debian's archive")
    return f"deb [signed-by={doctor.DEBIAN_KEYRING.name} target=Packages] {mirror} {suite} main\n"


def _download(package: Package, state: Path) -> list[Path]:
    """apt sees a system with nothing installed, and so downloads every dependency."""
    (state / "lists/partial").mkdir(parents=True)
    (state / "partial").mkdir()
    (state / "status").touch()
    (state / "sources.list").write_text(source_line(package.suite))
    (state / "apt.conf").write_text(APT_CONF.format(state=state))
    apt = ["apt-get", "-c", str(state / "apt.conf"), "-qq"]
    process.run([*apt, "update", "--error-on=any"])
    if package.libc_only:
        process.run([*apt, "download", package.name, "libc6"], cwd=state)
    else:
        process.run([*apt, "install", "--download-only", package.name])
    return sorted(state.glob("*.deb"))


def _write_launcher(package: Package, entry: Path) -> None:
    root = entry / "root"
    found = next(root.glob("usr/lib/*-linux-gnu/ld-linux-*"), None)
    if not found:
        raise HostError(f"the libc6 of Debian {package.suite} has no loader in /usr/lib")
    loader, launcher = found.relative_to(root), entry / "bin" / package.name
    launcher.parent.mkdir()
    text = LAUNCHER.format(loader=loader, libraries=loader.parent, program=package.name)
    launcher.write_text(text)
    launcher.chmod(0o755)
