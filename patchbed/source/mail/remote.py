"""A temporary git repository that fetches from a server that is not trusted."""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from patchbed import process
from patchbed.errors import BadInput, HostError
from patchbed.source.mail import git
from patchbed.source.mail.text import one_line
from patchbed.source.repo import ask

ANSWER_SECONDS = 60  # for the server to list its refs
TOTAL_SECONDS = 900
MAX_PACK_BYTES = 2 << 30
MAX_MEMORY_BYTES = 4 << 30  # git keeps a server's list of refs in memory, however long it is.
TIMED_OUT = 124  # the exit status of timeout(1)

# All that git gets of the user's setup. Credentials and URL rewriting are left out on purpose.
USER_VARIABLES = re.compile(r"PATH|GIT_EXEC_PATH|(GIT_SSL_CA|SSL_CERT_).*|(?i:\w+_proxy)")
USER_SETTINGS = ("http.proxy", "http.sslCAInfo", "http.sslCAPath")

FETCH = ("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--filter=blob:none")
NO_REPOSITORY = re.compile(r"repository .*not (found|exported)|could not read Username")


@dataclass(frozen=True)
class Remote:
    url: str
    folder: Path
    deadline: float

    def refs(self, name: str) -> dict[str, str]:
        """The server's refs that a short name can mean, each with the commit it points to."""
        listing = self._contact("ls-remote", "origin", name, f"{name}^{{}}", limit=ANSWER_SECONDS)
        ids = {ref: id for id, ref in re.findall(r"(?m)^(\w+)\t(.+)$", listing)}
        candidates = name, f"refs/{name}", f"refs/tags/{name}", f"refs/heads/{name}"
        return {ref: ids.get(f"{ref}^{{}}", ids[ref]) for ref in candidates if ref in ids}

    def fetch_commits(self, ref: str, depth: int) -> str:
        """Fetch the newest commits of a ref, and return its tip. Files are left for later."""
        self._contact(*FETCH, f"--depth={depth}", "origin", f"+{ref}:refs/pulled")
        return self.git("rev-parse", "--verify", "refs/pulled^{commit}").strip()

    def fetch_changed_files(self, base: str, tip: str) -> None:
        """Fetch what the diffs need in one request. git would make one for each commit."""
        changes = self.git(
            "log", "--format=", "--raw", "--no-abbrev", "--no-renames", tip, f"^{base}"
        )
        needed = {id for line in changes.splitlines() for id in line.split()[2:4]}
        objects = self.git("rev-list", "--objects", "--no-object-names", "--missing=print", tip)
        # A server that cannot filter has sent every file already.
        if missing := needed.intersection(re.findall(r"(?m)^\?(\w+)", objects)):
            # A server that hears which commits we have assumes that we have their files too.
            options = "-c", "fetch.negotiationAlgorithm=noop"
            self._contact(*options, *FETCH, "--stdin", "origin", stdin="\n".join(missing))

    def git(self, *arguments: str, stdin: str = "", limit: float | None = None) -> str:
        """Run git, and stop it at the deadline, or after `limit` seconds if that is sooner."""
        seconds = max(min(self.deadline - time.monotonic(), limit or TOTAL_SECONDS), 0.001)
        env = {name: value for name, value in os.environ.items() if USER_VARIABLES.fullmatch(name)}
        env |= git.ENVIRONMENT | {
            "GIT_DIR": str(self.folder),
            "HOME": str(self.folder),  # curl would read ~/.netrc.
            "GIT_ALLOW_PROTOCOL": "https:http:git",  # This also binds redirects.
            "GIT_TERMINAL_PROMPT": "0",
        }
        # The helpers that git starts for HTTP end with its process group.
        timeout = "timeout", "--foreground", f"{seconds:.3f}"
        limits = f"--fsize={MAX_PACK_BYTES}", f"--data={MAX_MEMORY_BYTES}", "--core=0"
        command = ["prlimit", *limits, *timeout, "git", *arguments]
        try:
            return process.run(command, stdin=stdin.encode(), cwd=self.folder, env=env)
        except process.CommandFailed as error:
            if any(file.stat().st_size >= MAX_PACK_BYTES for file in self.folder.rglob("*")):
                limit_text = f"the limit of {MAX_PACK_BYTES >> 20} MiB"
                raise BadInput(f"what {self.url} sends is over {limit_text}") from None
            if error.returncode != TIMED_OUT:
                raise
            raise HostError(
                f"gave up on {self.url} after {limit or TOTAL_SECONDS} seconds. Try again later."
            ) from None

    def _contact(self, *arguments: str, stdin: str = "", limit: float | None = None) -> str:
        try:
            return self.git(*arguments, stdin=stdin, limit=limit)
        except process.CommandFailed as error:
            reason = one_line(error.stderr)[-500:]
            if NO_REPOSITORY.search(reason):
                raise BadInput(
                    f"{self.url} is not a public git repository: {reason}\n"
                    "Ask the sender for the right URL."
                ) from None
            raise HostError(
                f"cannot fetch from {self.url}: {reason}\n"
                "Check your network and proxy, or try again later."
            ) from None


@contextmanager
def connect(url: str) -> Iterator[Remote]:
    with tempfile.TemporaryDirectory(prefix="patchbed-pull-") as folder:
        remote = Remote(url, Path(folder), time.monotonic() + TOTAL_SECONDS)
        remote.git("init", "--quiet", "--bare", "--template=")
        remote.git("config", "--", "remote.origin.url", url)
        remote.git("config", "fetch.unpackLimit", "1")  # One pack, so that its size has a limit.
        for key in USER_SETTINGS:
            if value := _user_setting(key, url):
                remote.git("config", "--", key, value)
        yield remote


def _user_setting(key: str, url: str) -> str:
    try:
        return ask(Path.cwd(), "config", "--type=path", "--get-urlmatch", key, url).strip()
    except process.CommandFailed:  # It is not set.
        return ""
