"""However a series was saved, it is stored the same. What cannot be read is refused."""

import codecs
import gzip
import re

import mails
import pytest
from mails import files, mbox, patch, refusal

from patchbed.progress import SILENT
from patchbed.source import series
from patchbed.source.mail import mailbox, reader, store

V1, V2 = mails.shipped(1), mails.shipped(2)
OLDER = [mail.but(body=mail.body.replace("payload", "data")) for mail in V1]
FOOTED = [mail.but(body=f"{mail.body}____\nA list's footer\n") for mail in V2]


def crlf(content):
    return content.replace(b"\n", b"\r\n")


FORMS = {
    "gzip": {"in": gzip.compress(mbox(V2))},
    "maildir": {f"in/{('cur', 'new')[n % 2]}/{9 - n}:2,S": bytes(m) for n, m in enumerate(V2)},
    "eml": {f"in/mail {9 - n}.EML": crlf(bytes(m)) for n, m in enumerate(V2)},
    "crlf": {"in": crlf(mbox(V2))},
    "mixed line ends": {"in": crlf(mbox(V2[:2])) + mbox(V2[2:])},
    "byte-order mark": {"in": codecs.BOM_UTF8 + mbox(V2)},
    "no last newline": {"in": mbox(V2).rstrip(b"\n")},
    "base64": {"in": mbox(m.but(encoding="base64") for m in V2)},
    "crlf in base64": {
        "in": mbox(m.but(encoding="base64", body=m.body.replace("\n", "\r\n")) for m in V2)
    },
    "quoted-printable": {"in": mbox(m.but(encoding="quoted-printable") for m in V2)},
    "shuffled": {"in": mbox(V2[n] for n in (2, 4, 0, 3, 1))},
    "twice": {"in": mbox(FOOTED + V2)},
    "with v1": {"in": mbox([*V2[2:], *OLDER, *V2[:2]])},
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    (folder / "mbox").write_bytes(mbox(V2))
    return store.store(reader.from_path(folder / "mbox", SILENT), folder / "new").path


def bodies(paths):
    return [path.read_text().partition("\n\n")[2].rstrip("\n") for path in paths]


def test_messages_and_diffs_are_those_that_were_sent(plain):
    stored = series.load(plain)

    assert (stored.version, stored.imported, stored.message_id) == (2, True, "v2.0@example.org")
    assert bodies([stored.cover("6.12"), *stored.patches("6.12")]) == bodies(mails.SHIPPED)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_files(box, plain, form):
    for name, content in FORMS[form].items():
        box.write(name, content)

    assert box.invoke("import", "--mail", "in", "--name", "new").status == 0
    assert files(box.root / "patches/new") == files(plain)


def test_format_patch_output_lacks_only_what_sending_adds(box, plain):
    assert box.invoke("import", "--mail", mails.SHIPPED[0].parent, "--name", "new").status == 0

    assert files(box.root / "patches/new", "*.patch") == {
        name: re.sub(rb"Message-ID: .*\n| bpf-next v2", b"", content)
        for name, content in files(plain, "*.patch").items()
    }


def test_unnumbered_patches_take_their_order_from_their_files(box):
    for name, title in ("0001-z", "First"), ("0002-a", "Second"):
        box.write(f"in/{name}.patch", mbox([patch(f"[PATCH] {title}", id="")]))

    out = box.invoke("import", "--mail", "in", "--dry-run").out
    assert re.findall(r"\d/2 \w+", out) == ["1/2 First", "2/2 Second"]


def test_a_line_like_a_separator_does_not_split_a_mail(box):
    line = "From the log of 12:30:00 2024 we learn"
    folder = mails.store(box, [patch(message=f"Why.\n\n{line}\nthe cause.")])
    box.commit()
    box.git("am", *series.load(folder).patches("6.12"))

    assert f"{line}\nthe cause." in box.git("log", "-1", "--format=%b")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no mail"),
        (bytes(range(256)), "is not mail"),
        (mbox([patch()]).decode().encode("utf-16"), "saved as UTF-8"),
        (mbox([patch()]).replace(b"\n", b"\r"), "end in CR alone"),
        (gzip.compress(mbox(V2))[:-99], "damaged gzip file"),
        (mbox(V2)[:-200], "4/4 of v2 of 'bpf: Let kprobe"),
        (mbox(V2).replace(b"\n", b" \n"), "spaces were added"),
        (mbox([patch(line="wrapped\nline")]).replace(b"+1 @@", b"+1,2 @@"), "damaged diff"),
        (mbox([patch(sender="nobody")]), "no author's address"),
        (mbox([patch(sender="(" * 3000)]), "malformed header"),
        (mbox([patch(message="Café.", charset="cp437")]).replace(b"cp437", b"runes"), "from runes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_mail(box, content, cause):
    assert cause in refusal(box, content)


@pytest.mark.parametrize("label", [b"8", b"unknown-8bit", b'"x-none"', b"us-ascii"])
@pytest.mark.parametrize("text", ["Plain.", "Café."])
def test_ascii_and_utf8_are_taken_under_a_wrong_charset(tmp_path, label, text):
    found, _ = mails.read(tmp_path, mbox([patch(message=text)]).replace(b"utf-8", label))

    assert found.patches[0].body == text


def test_a_mail_cut_between_two_files_is_pointed_out(box):
    cut = V2[4].but(body=V2[4].body.rpartition("diff --git")[0])

    assert "diffstat" not in mails.run(box, V2, "--dry-run").err
    assert "4/4 lacks 1 of the files" in mails.run(box, [*V2[:4], cut], "--dry-run").err


def test_wrong_paths_and_flags(box):
    assert "No such file" in box.refuses("import", "--mail", "~no-such-user/mbox")
    assert "no file ending in .patch" in box.refuses("import", "--mail", "kernel-config")
    assert "either --mail" in box.refuses("import")


def test_limits_refuse_before_git_reads_any_mail(box, monkeypatch):
    monkeypatch.setenv("PATH", "")  # To run git now is to exit 3.
    bomb = gzip.compress(bytes(1 << 20)) * 5000

    assert "limit of 64 MiB" in refusal(box, bomb)
    assert "limit of 2000 messages" in refusal(box, [patch()] * 2001)
    assert "limit of 500 patches" in refusal(box, [patch("[PATCH 1/501] Add")])
    assert "limit of 500 patches" in refusal(box, [patch("[PATCH 1/1000000] Add")])
    assert "limit of 128 KiB" in refusal(box, [patch("word " * 30000)])


def test_the_files_of_a_folder_share_the_size_limit(box, monkeypatch):
    monkeypatch.setattr(mailbox, "MAX_BYTES", 1 << 20)
    for name in "ab":
        box.write(f"in/{name}.eml", bytes(patch(message="Why.\n" * 120_000)))

    assert "b.eml takes the mail past the limit of 1 MiB" in box.refuses("import", "--mail", "in")
