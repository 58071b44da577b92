"""Other machines that help with compiling, through distcc and ccache's remote storage."""

import functools
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from patchbed import doctor, process
from patchbed.errors import BadInput, HostError
from patchbed.process import CommandFailed
from patchbed.progress import Progress
from patchbed.settings import BuildSettings

PROBE = "int probe(int x) { return x * 42; }\n"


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
        return int(self._ask("-j")) if self.distcc else len(os.sched_getaffinity(0))

    def checked(self, compiler: str, progress: Progress) -> "RemoteCompilers":
        """Without the hosts that do not answer. Raise HostError for one with another compiler.

        ccache would file that host's objects under our compiler's name, for every later build.
        """
        if not self.distcc:
            return self
        hosts = []
        for host in self._ask("--show-hosts").split():
            if (theirs := _probe(compiler, host)) is None:
                progress.say(f"leaving out the distcc host {host}: it did not run {compiler}")
            elif theirs != _probe(compiler, "localhost"):
                raise HostError(
                    f"the distcc host {host} has another {compiler} than this one: they compile "
                    "the same file differently. Install the same, or take it out of build.distcc."
                )
            else:
                hosts.append(host)
        return replace(self, distcc=" ".join(hosts))

    def _ask(self, option: str) -> str:
        if not (answer := process.run(["distcc", option], env=os.environ | self.environment)):
            raise BadInput(f"the setting build.distcc is not a list of hosts: {self.distcc!r}")
        return answer


LOCAL_ONLY = RemoteCompilers()


@functools.cache
def _probe(compiler: str, host: str) -> bytes | None:
    """An object, which has its compiler's version and target in it."""
    env = os.environ | {"DISTCC_HOSTS": host, "DISTCC_FALLBACK": "0", "DISTCC_BACKOFF_PERIOD": "0"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text(PROBE)
        env["TMPDIR"] = folder  # distcc leaves a thousand files if the host does not answer.
        try:
            command = ["distcc", compiler, "-O2", "-c", "probe.c", "-o", "probe.o"]
            process.run(command, cwd=Path(folder), env=env)
        except CommandFailed:
            return None
        return Path(folder, "probe.o").read_bytes()
