"""--msgid, against a public-inbox look-alike on the loopback interface."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import mails
import pytest
from archives import endless
from mails import REVIEWER, files, mbox, series

from patchbed.source.mail import archive as lore
from patchbed.source.mail import mailbox


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if callable(page := self.server.pages.get(unquote(self.path), (404, b""))):
            page(self)
            return
        status, content = page
        self.send_response(status)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        """Standard error is for what patchbed says."""


class Archive(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.pages = f"http://127.0.0.1:{self.server_port}", {}

    def publish(self, thread, inbox="all"):
        for mail in thread:
            self.pages[f"/{inbox}/{mail.id}/t.mbox.gz"] = 200, gzip.compress(mbox(thread))


@pytest.fixture
def archive(box, monkeypatch, tmp_path):
    with Archive() as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
        box.git("config", "--global", "b4.midmask", f"{server.url}/all/%s")
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.mark.parametrize(
    "wanted",
    [
        "1.0@example.org",
        "<1.2@example.org>",
        "{}/all/1.1@example.org/T/#u",
        "{}/r/1.0%40example.org?x=t",
    ],
)
def test_an_id_or_a_url_gives_what_the_saved_thread_gives(box, archive, wanted):
    thread = [*series(), series()[1].reply(f"Acked-by: {REVIEWER}")]
    archive.publish(thread)

    outcome = box.invoke("import", "--msgid", wanted.format(archive.url))

    assert f"Acked-by: {REVIEWER}" in outcome.out, outcome.err
    assert files(box.root / "patches/add-files") == files(mails.store(box, thread))


def test_a_url_names_its_own_archive(box, archive):
    box.git("config", "--global", "b4.midmask", f"http://localhost:{archive.server_port}/all/%s")
    archive.publish(series(), inbox="bpf")

    outcome = box.invoke("import", "--msgid", f"{archive.url}/bpf/1.0@example.org/")

    assert "2/2 Add files, part 2" in outcome.out, outcome.err


def test_the_id_picks_among_the_series_of_a_thread(box, archive):
    archive.publish(series() + series(day=2, title="Other work"))

    assert box.invoke("import", "--msgid", "2.1@example.org").status == 0
    assert [path.name for path in (box.root / "patches").iterdir()] == ["other-work"]


def test_bad_ids(box, archive):
    assert "has no message" in box.refuses("import", "--msgid", "gone@example.org")
    for wanted in "words", f"{archive.url}/all/", "http://[/all/a@example.org", "\udcff@example":
        assert "neither a message id nor" in box.refuses("import", "--msgid", wanted)


def test_a_failing_archive_is_not_the_users_mistake(box, archive):
    archive.pages["/all/a@example.org/t.mbox.gz"] = 503, b""

    outcome = box.invoke("import", "--msgid", "a@example.org")

    assert outcome.status == 3
    assert "503" in outcome.err
    assert "use --mail" in outcome.err


def test_an_answer_without_end_is_cut_off(box, archive, monkeypatch):
    page, command = "/all/a@example.org/t.mbox.gz", ("import", "--msgid", "a@example.org")
    monkeypatch.setattr(mailbox, "MAX_BYTES", 1 << 20)
    archive.pages[page] = endless(b"HTTP/1.0 200 OK\r\n\r\n")
    assert "limit of 1 MiB" in box.refuses(*command)

    monkeypatch.setattr(lore, "SECONDS_TO_DOWNLOAD", 10)
    archive.pages[page] = endless(b"HTTP/1.0 302 Found\r\nLocation: /gone\r\n\r\n", b"x", 0.02)
    assert "has no message" in box.refuses(*command)

    monkeypatch.setattr(lore, "SECONDS_TO_DOWNLOAD", 0.2)
    archive.pages[page] = endless(b"HTTP/1.0 200 OK\r\n\r\n", b"x", 0.02)
    outcome = box.invoke(*command)
    assert (outcome.status, "took more than 0.2 s" in outcome.err) == (3, True)


def test_a_download_has_the_size_limit(box, archive, monkeypatch):
    monkeypatch.setattr(mailbox, "MAX_BYTES", 1 << 20)
    archive.pages["/all/a@example.org/t.mbox.gz"] = 200, gzip.compress(bytes(2 << 20))

    assert "limit of 1 MiB" in box.refuses("import", "--msgid", "a@example.org")
