"""distcc and ccache's remote storage, with real servers on loopback."""

import http.server
import os
import platform
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest


@pytest.fixture
def its_programs():
    """First on distccd's PATH. Anybody can read it, since distccd does not stay root."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


@pytest.fixture
def distccd(tmp_path, its_programs):
    """Its address for the setting, and its log."""
    env = os.environ | {"DISTCCD_PATH": f"{its_programs}:{os.environ['PATH']}"}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["distccd", "--daemon", "--no-detach", "--log-stderr", f"--port={port}"]
    command += ["--listen=127.0.0.1", "--allow=127.0.0.1", "--jobs=1", "--enable-tcp-insecure"]
    log = tmp_path / "distccd.log"
    with log.open("w") as file, subprocess.Popen(command, stderr=file, env=env) as server:
        while not listening(port):
            assert server.poll() is None, log.read_text()
            time.sleep(0.02)
        yield f"127.0.0.1:{port}/7", log
        server.terminate()


def listening(port):
    with socket.socket() as client:
        return not client.connect_ex(("127.0.0.1", port))


@pytest.fixture
def storage():
    """Its URL, and the entries that were fetched from it."""
    stored, fetched = {}, []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            stored[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(201)
            self.end_headers()

        def do_GET(self):
            self.send_response(200 if self.path in stored else 404)
            self.end_headers()
            if self.command == "GET" and self.path in stored:
                fetched.append(self.path)
                self.wfile.write(stored[self.path])

        do_HEAD = do_GET

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"http://127.0.0.1:{server.server_port}/cache|operation-timeout=60000", fetched
        server.shutdown()


def test_distcc_compiles_elsewhere_with_as_many_jobs_as_its_hosts_take(box, distccd):
    hosts, log = distccd
    box.write("invoke.yaml", f"build:\n  distcc: {hosts}\n")

    assert box.answer() == 1
    assert "COMPILE_OK" in log.read_text()
    assert "make -j7 " in (box.root / "build/build.log").read_text()


def test_a_distcc_host_with_another_compiler_is_refused(box, distccd, its_programs):
    for name in "gcc", f"{platform.machine()}-linux-gnu-gcc":
        (its_programs / name).write_text('#!/bin/sh\nexec /usr/bin/gcc "$@" -fno-ident\n')
        (its_programs / name).chmod(0o755)
    box.write("invoke.yaml", f"build:\n  distcc: {distccd[0]}\n")

    outcome = box.invoke("build")

    assert (outcome.status, "has another gcc than this one" in outcome.err) == (3, True)


def test_a_distcc_host_that_does_not_answer_is_left_out(box, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        box.write("invoke.yaml", f"build:\n  distcc: 127.0.0.1:{unused.getsockname()[1]}\n")
        outcome = box.invoke("build")

    assert (outcome.status, "leaving out the distcc host" in outcome.err) == (0, True)
    assert list(tmp_path.glob("distcc_*")) == []


def test_a_malformed_list_of_hosts_is_refused(box):
    box.write("invoke.yaml", "build:\n  distcc: 127.0.0.1:port\n")

    assert "the setting build.distcc is not a list of hosts" in box.refuses("build")


def test_an_empty_cache_fills_from_the_remote_one(box, storage, tmp_path):
    url, fetched = storage
    box.write("invoke.yaml", f"build:\n  remote_ccache: {url}\n")
    box.build()
    assert not fetched
    shutil.rmtree(tmp_path / "cache")

    assert box.answer() == 1
    assert fetched
