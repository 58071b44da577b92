"""Pull requests, against git's own HTTP backend and daemon on the loopback interface."""

import json
import os
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import mails
import pytest
from mails import AUTHOR, Mail, files, patch, refusal

from patchbed.source.mail import mailbox, remote
from patchbed.source.series import load


class Daemon(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.requests.append("git")
        command = ["git", "daemon", "--inetd", "--export-all", f"--base-path={self.server.root}"]
        subprocess.run(command, stdin=self.request, stdout=self.request, timeout=60)


class Backend(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers)
        path, _, query = self.path.partition("?")
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.server.root,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True)
        self.server.bytes_sent += len(answer.stdout)
        status = b"404 Not Found" if answer.stdout.startswith(b"Status: 404") else b"200 OK"
        self.wfile.write(b"HTTP/1.0 " + status + b"\r\n" + answer.stdout)

    do_POST = do_GET


@contextmanager
def serving(box, scheme):
    with HTTPServer(("127.0.0.1", 0), Daemon if scheme == "git" else Backend) as server:
        server.root, server.requests, server.bytes_sent = str(box.linux.parent), [], 0
        server.url = f"{scheme}://127.0.0.1:{server.server_port}/linux"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


@pytest.fixture
def server(box, monkeypatch, request):
    """It serves a tree with the tag `base`, and two more commits up to the tag `fixes`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (box.linux / "old").write_bytes(os.urandom(200_000))
    box.commit()
    (box.linux / "old").unlink()
    (box.linux / "untouched").write_bytes(os.urandom(100_000))
    box.commit()
    box.git("tag", "base")
    box.replace(box.linux / "kernel/answer.h", "1", "7")
    message = f"Raise the answer\n\n{patch().body}\nSigned-off-by: {AUTHOR}"  # It quotes a diff.
    box.git("commit", "-qam", message, f"--author={AUTHOR}")
    (box.linux / "blob").write_bytes(bytes(range(256)))
    (box.linux / "dos").write_bytes(b"line\r\n")
    box.commit()
    box.git("tag", "-am", "Two fixes.", "fixes")
    with serving(box, getattr(request, "param", "http")) as running:
        yield running


def pull(box, server, ref="fixes", *options):
    text = box.git("request-pull", *options, "base", box.linux, ref)
    return Mail("[GIT PULL] Fixes", "Hi,\n\n" + text.replace(str(box.linux), server.url))


def edited(mail, old, new):
    assert old in mail.body
    return mail.but(body=mail.body.replace(old, new))


def commit_id(box, name):
    return box.git("rev-parse", f"{name}^{{commit}}").strip()


@pytest.mark.parametrize("server", ["http", "git"], indirect=True)
@pytest.mark.parametrize("can_filter", ["true", "false"])
def test_the_patches_make_the_tree_of_the_tip(box, server, can_filter):
    box.git("config", "uploadpack.allowFilter", can_filter)
    outcome = mails.run(box, [pull(box, server)], "--json")

    assert f"from {server.url} tags/fixes\n" in outcome.err
    assert json.loads(outcome.out)["patches"][0] == {
        "subject": "Raise the answer",
        "author": AUTHOR,
        "trailers": [f"Signed-off-by: {AUTHOR}"],
    }
    stored = load(box.root / "patches/fixes")
    assert (stored.imported, stored.base_commit) == (True, commit_id(box, "base"))
    assert "Two fixes." in stored.cover("6.12").read_text()
    box.git("checkout", "-q", "base")
    box.git("am", "--keep-cr", *stored.patches("6.12"))
    assert box.git("diff", "fixes") == ""


def test_no_more_is_downloaded_than_needed(box, server):
    mails.store(box, [pull(box, server)])
    assert 100_000 < server.bytes_sent < 150_000  # the base's files, but none from before it

    box.git("config", "uploadpack.allowFilter", "true")
    server.bytes_sent = 0
    mails.store(box, [pull(box, server)])
    assert server.bytes_sent < 20_000


def test_each_form_gives_the_same_patches(box, server):
    request = pull(box, server)
    wanted = files(mails.store(box, [request]), "000[12]*")
    box.git("branch", "for-next")
    forms = [
        [edited(request, "\n", "   \r\n").but(encoding="quoted-printable")],
        [edited(edited(request, " tags/", "\ntags/"), "commit ", "commit\n")],
        [edited(request, " (1):", "")],
        [edited(request, " tags/fixes", "")],
        [request.but(subject="[GIT PULL 2/4] Fixes")],
        [request, request.reply(f"Subject: [PATCH] Or this\n\n{patch().body}")],
        [request.but(subject="[GIT PULL v2] Fixes"), Mail("[GIT PULL] Fixes", "Oops.", id="a@b")],
        [pull(box, server, "for-next")],
        [pull(box, server, "fixes", "-p")],
    ]
    for content in [*map(mails.mbox, forms), request.body]:
        outcome = box.invoke("import", "--mail", box.write("in", content), "--name=new", "--force")
        assert outcome.status == 0, outcome.err
        found = files(box.root / "patches/new", "000[12]*")
        assert {name: mail.replace(b" v2 ", b" ") for name, mail in found.items()} == wanted


def test_review_takes_a_pull_request(box, server):
    box.replace(box.linux / "kernel/answer.h", "7", "(")
    box.commit()
    box.git("branch", "broken")
    path = box.write("in", bytes(pull(box, server, "broken")))
    outcome = box.invoke("review", "--mail", path, "--source", box.linux, "--json")

    assert outcome.status == 1, outcome.err
    assert len(json.loads(outcome.out)["patches"]) == 3
    assert f"on its base-commit {commit_id(box, 'base')[:12]}" in outcome.err
    assert load(box.root / "build/review/mail/fixes").imported


def test_mailed_patches_win_and_two_requests_are_refused(box, server):
    request = pull(box, server)
    cover, *patches = mails.series()

    assert "part 2" in mails.run(box, [cover.but(body=request.body), *patches], "--dry-run").out
    assert "not the pull request" in mails.run(box, [request, *patches], "--dry-run").err
    other = request.but(subject="[GIT PULL] More", id="two@example.org")
    assert "2 separate pull requests" in refusal(box, [request, other])
    assert not server.requests


def test_unsafe_urls_and_refs_never_reach_git(box, server, monkeypatch):
    request = pull(box, server)
    monkeypatch.setattr(remote, "connect", lambda url: pytest.fail(f"{url} was accepted"))

    for url in [
        *(str(box.linux), box.linux.as_uri(), "ext::true", "--upload-pack=true", "git://-x/linux"),
        *("ssh://example.org/linux", "git@example.org:linux", "https://me@example.org/linux"),
    ]:
        assert "was not contacted" in refusal(box, [edited(request, server.url, url)])
    for ref in "--upload-pack=true", "+a", "a:b", "tags/*", "a..b", "a\x1b":
        assert "not a branch or a tag" in refusal(box, [edited(request, "tags/fixes", ref)])


def test_the_users_credentials_and_url_rules_are_not_used(box, server):
    box.git("config", "--global", "http.extraHeader", "Authorization: made up")
    box.git("config", "--global", f"url.{box.linux}.insteadOf", server.url)
    mails.store(box, [pull(box, server)])

    assert {headers["Authorization"] for headers in server.requests} == {None}


def test_a_request_that_does_not_match_the_server(box, server):
    request, base = pull(box, server), commit_id(box, "base")

    assert "not a public git repository" in refusal(box, [edited(request, "/linux", "/gone")])
    assert "has no branch or tag tags/gone" in refusal(box, [edited(request, "/fixes", "/gone")])
    assert "does not descend from" in refusal(box, [edited(request, base, "a" * 40)])
    assert "is empty" in refusal(box, [edited(request, base, commit_id(box, "fixes"))])
    box.git("tag", "-f", "fixes", "HEAD^")
    assert f"has {commit_id(box, 'HEAD^')[:12]}. Ask" in refusal(box, [request])


def test_a_merge_is_refused_and_an_empty_commit_left_out(box, server):
    box.git("checkout", "-qb", "side")
    box.git("commit", "-qm", "Nothing", "--allow-empty")
    outcome = mails.run(box, [pull(box, server, "side")], "--dry-run")
    assert "changes no file" in outcome.err
    assert "2/2 change" in outcome.out

    box.git("checkout", "-qb", "merged", "base")
    box.git("merge", "-q", "--no-ff", "--no-edit", "side")
    message = refusal(box, [pull(box, server, "merged")])
    assert f"has the merge {commit_id(box, 'HEAD')[:12]}" in message
    assert f"build --sandbox --source {server.url} --ref {commit_id(box, 'HEAD')}" in message


def test_limits(box, server, monkeypatch):
    request = pull(box, server)
    assert "limit of 500 commits" in refusal(box, [edited(request, "(1):", "(300):")])
    assert not server.requests

    monkeypatch.setattr(mailbox, "MAX_PATCHES", 1)
    assert "limit of 1 commits" in refusal(box, [edited(request, " (1):", "")])
    monkeypatch.setattr(mailbox, "MAX_PATCHES", 2)
    assert mails.run(box, [edited(request, " (1):", "")], "--dry-run").status == 0

    monkeypatch.setattr(mailbox, "MAX_BYTES", 1 << 20)
    monkeypatch.setattr(mailbox, "MAX_PATCHES", 3)
    (box.linux / "text").write_text("line\n" * 200_000)
    box.commit()
    box.git("branch", "large")
    assert "limit of 1 MiB" in refusal(box, [pull(box, server, "large")])


@pytest.mark.parametrize(("listens", "cause"), [(False, "cannot fetch"), (True, "gave up on")])
def test_a_dead_or_silent_server_is_not_the_users_mistake(box, server, monkeypatch, listens, cause):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            monkeypatch.setattr(remote, "ANSWER_SECONDS", 0.5)
            port.listen()
        url = f"http://127.0.0.1:{port.getsockname()[1]}/linux"
        outcome = mails.run(box, [edited(pull(box, server), server.url, url)])

    assert outcome.status == 3
    assert cause in outcome.err
    assert not any((box.root / "patches").iterdir())


def test_a_pack_has_a_size_limit(box, server, monkeypatch):
    monkeypatch.setattr(remote, "MAX_PACK_BYTES", 50_000)

    assert "sends is over the limit" in refusal(box, [pull(box, server)])
