"""A kernel.org and a Debian archive on loopback, whose kernels are the fake one."""

import contextlib
import functools
import hashlib
import http.server
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
import threading
import time
from pathlib import Path

FAKE_LINUX = Path(__file__).parent / "fake-linux"
NEXT = "pub/scm/linux/kernel/git/next/linux-next.git/snapshot"


def make_tarball(file, version, answer=1):
    """A kernel of that version, whose image exits with `answer`."""
    numbers = "7.4-rc1" if version.startswith("next") else version
    major, minor, point, extra = re.fullmatch(r"(\d+)\.(\d+)(?:\.(\d+))?(.*)", numbers).groups()
    with tempfile.TemporaryDirectory() as scratch:
        linux = shutil.copytree(FAKE_LINUX, Path(scratch, "linux"))
        head = f"{major}\nPATCHLEVEL = {minor}\nSUBLEVEL = {point or 0}\nEXTRAVERSION = {extra}"
        makefile = linux / "Makefile"
        makefile.write_text(makefile.read_text().replace("6\nPATCHLEVEL = 12", head))
        (linux / "kernel/answer.h").write_text(f"#define ANSWER {answer}\n")
        if version.startswith("next"):
            (linux / "localversion-next").write_text(f"-{version}\n")
        file.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(file, f"w:{file.suffix[1:]}") as tar:
            tar.add(linux, f"linux-{version}")
    return file


def sha256(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


def endless(head, piece=bytes(1 << 16), pause=0):
    """A fault for a server: it sends `head`, and then pieces until the client hangs up."""

    def answer(request):
        with contextlib.suppress(ConnectionError):
            request.wfile.write(head)
            for _ in range(int(20 / pause) if pause else 1 << 14):
                request.wfile.write(piece)
                time.sleep(pause)

    return answer


class Server:
    """Serves a folder. `faults` maps the end of a path to a function that answers instead."""

    def __init__(self, folder):
        self.folder, self.asked, self.faults, self.ended = folder, [], {}, threading.Event()
        folder.mkdir()

    @contextlib.contextmanager
    def running(self):
        server = self

        class Handler(http.server.SimpleHTTPRequestHandler):
            def do_GET(self):
                server.asked.append(self.path)
                faults = (fault for end, fault in server.faults.items() if self.path.endswith(end))
                next(faults, http.server.SimpleHTTPRequestHandler.do_GET)(self)

            def log_message(self, *_):
                pass

        handler = functools.partial(Handler, directory=self.folder)
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
            threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
            self.url = f"http://127.0.0.1:{httpd.server_port}"
            try:
                yield self
            finally:
                self.ended.set()
                httpd.shutdown()

    def go_down(self):
        self.faults[""] = lambda request: request.send_error(503)


class KernelOrg(Server):
    def publish(self, version, answer=1, *, holding=None):
        if version.startswith("next"):
            file = self.folder / NEXT / f"linux-next-{version}.tar.gz"
        elif "-rc" in version:
            file = self.folder / f"torvalds/t/linux-{version}.tar.gz"
        else:
            file = self.folder / f"pub/linux/kernel/v{version[0]}.x/linux-{version}.tar.xz"
        make_tarball(file, holding or version, answer)
        if file.suffix == ".xz":
            with file.with_name("sha256sums.asc").open("a") as sums:
                print(f"{'0' * 64}  patch-{version}.xz\n{sha256(file)}  {file.name}", file=sums)
        return file

    def announce(self, *, mainline, stable, next="next-20260101"):
        rows = [("mainline", mainline), ("stable", stable), ("stable", "6.19.1")]
        releases = [{"moniker": m, "version": v} for m, v in [*rows, ("linux-next", next)]]
        listing = {"latest_stable": {"version": stable}, "releases": releases}
        (self.folder / "releases.json").write_text(json.dumps(listing))


class Signer:
    def __init__(self, home):
        self.home, self.keyring = home, home / "keyring.gpg"
        for user in ("archive", "stranger"):
            self.gpg("--passphrase=", "--quick-generate-key", user, "ed25519", "sign", "never")
        self.gpg("--output", self.keyring, "--export", "archive")

    def gpg(self, *arguments):
        command = ["gpg", "--homedir", self.home, "--batch", "--yes", "--quiet", *arguments]
        subprocess.run(command, check=True, timeout=60)


class Debian(Server):
    signer = None

    def publish(self, suite, debian_version, version, answer=1, *, signed_by="archive"):
        package = "linux-source-" + re.match(r"\d+\.\d+", version)[0]
        deb = self.folder / f"pool/{package}_{debian_version}_all.deb"
        deb.parent.mkdir(exist_ok=True)
        control = f"Package: {package}\nVersion: {debian_version}\nArchitecture: all\n"
        with tempfile.TemporaryDirectory() as root:
            make_tarball(Path(root, f"usr/src/{package}.tar.xz"), version, answer)
            Path(root, "DEBIAN").mkdir(mode=0o755)
            Path(root, "DEBIAN/control").write_text(control)
            subprocess.run(["dpkg-deb", "--nocheck", "-b", root, deb], check=True)

        stanza = f"{control}Filename: pool/{deb.name}\nSize: {deb.stat().st_size}\n"
        stanza += f"SHA256: {sha256(deb)}\n\n"
        write_suite(self.folder, suite, stanza, self.signer, signed_by)
        return deb


def write_suite(archive, suite, stanzas, signer, signed_by="archive", headers=""):
    """Add packages to a suite's index."""
    folder, name = archive / "dists" / suite, "main/binary-amd64/Packages"
    (index := folder / name).parent.mkdir(parents=True, exist_ok=True)
    with index.open("a") as file:
        file.write(stanzas)
    release = folder / "Release"
    release.write_text(
        f"Suite: {suite}\nDate: Thu, 01 Jan 2015 00:00:00 UTC\nComponents: main\n{headers}"
        f"Architectures: amd64\nSHA256:\n {sha256(index)} {index.stat().st_size} {name}\n"
    )
    if signed_by:
        signer.gpg("-u", signed_by, "-o", folder / "InRelease", "--clearsign", release)
