"""Unpacking packages into a folder. Nothing in them is run, so any architecture will do."""

import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchbed import doctor, process
from patchbed.arch import Arch
from patchbed.errors import HostError
from patchbed.settings import BuildSettings

GUEST_SUITE = "trixie"  # Debian 13: the guest's root, and what programs for it are built against
IN_USR = "bin", "sbin", "lib", "lib64"
HOSTS_SETTINGS = re.compile(r"(?im)^Acquire::(?:Check-Valid-Until|https?::Proxy\S*) .*")


@dataclass(frozen=True)
class Archive:
    url: str = ""  # Empty: mmdebstrap's own default.
    keyring: str = doctor.DEBIAN_KEYRING.name

    cache_key = None  # Every mirror has the same packages.

    @classmethod
    def of(cls, settings: BuildSettings) -> "Archive":
        return cls(settings.debian_archive, str(Path(settings.debian_keyring).expanduser()))

    def unpack(
        self,
        suite: str,
        packages: Sequence[str],
        root: Path,
        *,
        arch: Arch | None = None,
        alone: Sequence[str] = (),
    ) -> None:
        """Unpack `packages` with all that they depend on, and those in `alone` without."""
        if self.url.lower() == "none":
            raise HostError("the setting build.debian_archive is none")
        doctor.require([*doctor.TO_UNPACK, replace(doctor.DEBIAN_KEYRING, name=self.keyring)])
        options = [
            *("--variant=extract", "--mode=chrootless", "--skip=check/chrootless"),
            f"--keyring={self.keyring}",
            f"--include={','.join(packages)}",
            *([f"--architectures={arch.debian}"] if arch else []),
            *(f"--extract-hook={_extract_alone(package)}" for package in alone),
        ]
        with tempfile.NamedTemporaryFile("w") as settings:  # A proxy's URL may have a password.
            print(*_hosts_settings(), sep="\n", file=settings, flush=True)
            options.append(f"--aptopt={settings.name}")
            process.run(["mmdebstrap", *options, suite, root, *filter(None, [self.url])])
        shutil.rmtree(root / "etc/apt", ignore_errors=True)  # It has a copy of those settings.
        shutil.rmtree(root / "dev", ignore_errors=True)  # As root, mmdebstrap makes devices.
        for name in IN_USR:  # Packages put their files in /usr, and count on these links.
            if (root / "usr" / name).exists() and not (root / name).exists():
                (root / name).symlink_to(f"usr/{name}")


def _hosts_settings() -> list[str]:
    """mmdebstrap ignores the host's apt.conf, which may name a proxy, or allow a snapshot."""
    return HOSTS_SETTINGS.findall(process.run(["apt-config", "dump", "Acquire"]))


def _extract_alone(package: str) -> str:
    name = shlex.quote(package)
    download = f'APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" apt-get -qq download {name}'
    return f'cd "$1" && {download} && dpkg-deb --extract {name}_*.deb . && rm {name}_*.deb'
