"""Other machines that help with compiling, through distcc and ccache's remote storage."""

import os
from dataclasses import dataclass

from patchbed import doctor, process
from patchbed.errors import BadInput
from patchbed.settings import BuildSettings


@dataclass(frozen=True)
class RemoteCompilers:
    distcc: str = ""
    remote_ccache: str = ""

    @classmethod
    def of(cls, wanted: BuildSettings) -> "RemoteCompilers":
        doctor.require([doctor.DISTCC] if wanted.distcc else [])
        return cls(wanted.distcc, wanted.remote_ccache)

    @property
    def environment(self) -> dict[str, str]:
        distcc = {"CCACHE_PREFIX": "distcc", "DISTCC_HOSTS": self.distcc}
        ccache = {"CCACHE_REMOTE_STORAGE": self.remote_ccache}
        return (distcc if self.distcc else {}) | (ccache if self.remote_ccache else {})

    def jobs(self) -> int:
        """How many files can be compiled at once."""
        if not self.distcc:
            return len(os.sched_getaffinity(0))
        if not (slots := process.run(["distcc", "-j"], env=os.environ | self.environment)):
            raise BadInput(f"the setting build.distcc is not a list of hosts: {self.distcc!r}")
        return int(slots)


LOCAL_ONLY = RemoteCompilers()
