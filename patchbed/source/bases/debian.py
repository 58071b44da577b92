"""The linux-source packages of Debian's archive, in all its suites.

apt does the talking, so the host's proxies apply and every index is checked against Debian's keys.
It gets a state folder of its own, so it needs no root and the host's own lists stay as they are.
"""

import functools
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from patchbed import process
from patchbed.errors import HostError
from patchbed.progress import Progress
from patchbed.settings import BuildSettings
from patchbed.source.bases import archive, names
from patchbed.source.bases.archive import Answer, Offer
from patchbed.source.bases.names import Name

HELPER = shutil.which("apt-helper", path="/usr/lib/apt:/usr/libexec/apt") or "apt-helper"
SECONDS_TO_ANSWER = 300
SUITES = (
    *("oldstable", "oldstable-backports", "stable", "stable-backports"),
    *("testing", "unstable", "experimental"),
)
SECURITY_SUITES = "oldstable-security", "stable-security"
HOST_ARCHIVE = re.compile(r"(?m)^'(.*/debian(?:-security)?(?:\.list)?/)dists/[^/]+/main/")
STANZA = re.compile(r"(?m)^Package: linux-source-\d+\.\d+\n(?:.+\n?)+")

# apt reads this after the host's configuration. The host's hooks would act on the host's state.
CONFIGURATION = """\
#clear APT::Update;
Dir::Etc::sourcelist "{state}/sources.list";
Dir::Etc::sourceparts "-";
Dir::State::lists "{state}/lists";
Dir::Cache "{state}";
pkgCacheFile::Generate "false"; // It takes seconds, and we read the lists ourselves.
Acquire::AllowInsecureRepositories "false";
Acquire::AllowWeakRepositories "false";
"""


@dataclass(frozen=True)
class Package:
    name: str
    debian_version: str  # such as 7.3~rc7-1~exp1
    version: str  # the kernel's, such as 7.3-rc7
    revision: int
    url: str
    size: int
    sha256: str

    def order(self) -> tuple[tuple[int, ...], int, str]:
        return names.order(self.version), self.revision, self.debian_version


def ask(name: Name, settings: BuildSettings, progress: Progress) -> Answer:
    if name.wanted.startswith(names.NEXT) or settings.debian_archive.lower() == "none":
        return Answer()
    if not (archives := _archives(settings)):
        return Answer()
    progress.say(f"looking for {name.wanted} in Debian's archive")
    with tempfile.TemporaryDirectory(prefix="patchbed-apt-") as state:
        try:
            trouble = _update(Path(state), archives, Path(settings.debian_keyring).expanduser())
            packages = list(_packages(Path(state)))
        except HostError as error:
            return Answer(trouble=str(error))
    if not packages:
        return Answer(trouble=trouble or f"{', '.join(archives)} has no linux-source package")
    fitting = [p for p in packages if name.accepts(p.version) or name.wanted == p.debian_version]
    if not fitting:
        return Answer(others=[package.version for package in packages], trouble=trouble)
    best = max(fitting, key=Package.order)
    pinned = f"{names.DEBIAN}:{best.debian_version}"
    return Answer(Offer(pinned, best.version, functools.partial(_download, best)), trouble=trouble)


def _archives(settings: BuildSettings) -> list[str]:
    """The setting's, or else those that the host's apt uses. A host that is not Debian has none."""
    if settings.debian_archive:
        return [settings.debian_archive]
    if not (process.which("apt-get") and Path(settings.debian_keyring).expanduser().exists()):
        return []
    query = ["--option=pkgCacheFile::Generate=false", "--print-uris", "update"]
    return sorted(set(HOST_ARCHIVE.findall(process.run(["apt-get", *query]))))


def _update(state: Path, archives: list[str], keyring: Path) -> str:
    """Fetch the lists of packages. apt keeps only those that verify. Return what went wrong."""
    # Source packages are the same on every architecture.
    options = f"[signed-by={keyring.absolute()} arch=amd64 target=Packages]"
    lines = [
        f"deb {options} {uri} {suite} main\n"
        for uri in archives
        for suite in (SECURITY_SUITES if "debian-security" in uri else SUITES)
    ]
    (state / "sources.list").write_text("".join(lines))
    (state / "apt.conf").write_text(CONFIGURATION.format(state=state))
    (state / "lists/partial").mkdir(parents=True)
    command = ["apt-get", *_options(), "-c", str(state / "apt.conf"), "-qq", "update"]
    with process.spawn(command, env=os.environ | {"LC_ALL": "C"}, **process.ONE_PIPE) as apt:
        try:
            output = apt.communicate(timeout=SECONDS_TO_ANSWER)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            raise HostError(f"apt-get update took more than {SECONDS_TO_ANSWER} s") from None
    # An archive need not have every suite.
    errors = re.findall(r"(?m)^(?:E: |W: (?=Failed|GPG|OpenPGP))(.*)", output)
    errors = [error for error in errors if "does not have a Release file" not in error]
    return f"apt says: {errors[0]}" if errors else ""


def _packages(state: Path) -> Iterator[Package]:
    targets = process.run(["apt-get", "-c", state / "apt.conf", "--print-uris", "update"])
    for uri, index in re.findall(r"(?m)^'(.*/)dists/.*' (\S+_Packages) ", targets):
        for file in (state / "lists").glob(f"{index}*"):  # It may be compressed.
            for stanza in STANZA.findall(process.run([HELPER, "cat-file", file])):
                fields = dict(re.findall(r"(?m)^(\w+): (.*)", stanza))
                if found := names.DEBIAN_VERSION.fullmatch(fields["Version"]):
                    yield Package(
                        name=fields["Package"],
                        debian_version=fields["Version"],
                        version=Name(fields["Version"]).version,
                        revision=int(found[4]),
                        url=uri + fields["Filename"].replace("+", "%2b"),
                        size=int(fields["Size"]),
                        sha256=fields["SHA256"],
                    )


def _download(package: Package, folder: Path, progress: Progress) -> Path:
    if package.size > (limit := archive.MAX_TARBALL_BYTES):
        raise HostError(f"{package.url} is larger than the limit of {limit >> 20} MiB")
    what = f"downloading {package.name} {package.debian_version} from Debian's archive"
    deb, deadline = folder / "package.deb", time.monotonic() + archive.SECONDS_TO_DOWNLOAD
    arguments = ["download-file", package.url, str(deb), f"SHA256:{package.sha256}"]
    # apt-helper is not told the size, and would store all that the server sends.
    limited = "prlimit", f"--fsize={package.size}", "--core=0"
    command = [*limited, HELPER, *_options(), "-qq", *arguments]
    with progress.step(what), process.spawn(command, **process.ONE_PIPE) as apt:
        while apt.returncode is None:
            try:
                output = apt.communicate(timeout=0.2)[0].decode(errors="replace")
            except subprocess.TimeoutExpired:
                progress.received(deb.stat().st_size if deb.exists() else 0, package.size)
                if time.monotonic() > deadline:
                    raise archive.too_slow(package.url) from None
    if apt.returncode:
        raise HostError(f"the download of {package.name} failed. apt says:\n{output.strip()}")

    tarball = folder / f"{package.name}.tar.xz"
    with tempfile.TemporaryDirectory(dir=folder) as files:
        process.run(["dpkg-deb", "--extract", deb, files])
        Path(files, "usr/src", tarball.name).rename(tarball)
    deb.unlink()
    return tarball


def _options() -> list[str]:
    # As root, apt would download as the user _apt, who cannot write to our folders.
    values = ["APT::Sandbox::User=root", "Acquire::Retries=1"]
    values.append(f"Acquire::http::Timeout={archive.SECONDS_WITHOUT_DATA}")
    return [f"--option={value}" for value in values]
