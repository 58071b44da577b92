import base64
import quopri

import pytest

HEADERS = "From: Test <test@example.org>\nSubject: [PATCH] Change the answer\n"


def diff(old, new):
    return (
        "diff --git a/kernel/answer.h b/kernel/answer.h\n"
        "--- a/kernel/answer.h\n+++ b/kernel/answer.h\n"
        f"@@ -1 +1 @@\n-#define ANSWER {old}\n+#define ANSWER {new}\n"
    )


def mail(old, new):
    return f"From {'0' * 40} Mon Sep 17 00:00:00 2001\n{HEADERS}\nWhy.\n---\n{diff(old, new)}"


def encoded(name, encode):
    return f"{HEADERS}Content-Transfer-Encoding: {name}\n\n".encode() + encode


def test_a_series_brings_what_it_stacks_on(box):
    box.write("patches/upper/0001-b.patch", mail(2, 3))
    box.write("patches/upper/series.toml", 'stacks-on = ["lower"]')
    box.write("patches/lower/0000-cover-letter.patch", f"{HEADERS}\nNo diff here.\n")
    box.write("patches/lower/0001-a.patch", mail(1, 2))

    assert box.build("--series", "upper")["series"] == ["lower", "upper"]
    assert [box.answer("--series", s) for s in ("upper,lower", "lower", "none")] == [3, 2, 1]


def test_default_series_go_on_a_base_but_not_on_a_source(box):
    box.write("patches/shipped/0001.patch", mail(1, 2))
    box.write("patches/shipped/series.toml", "default = true")
    box.write("patches/mine/0001.patch", mail(2, 9))

    assert box.answer() == 2
    assert box.answer("--source", box.linux) == 1
    assert box.answer("--source", box.linux, "--series", "shipped, mine") == 9


def test_patches_apply_in_numeric_order(box):
    box.write("patches/s/9-a.patch", mail(1, 2))
    box.write("patches/s/10-b.PATCH", mail(2, 3))

    assert box.answer("--series", "s") == 3


def test_a_base_takes_its_own_patches_or_else_the_nearest(box):
    box.write("patches/s/6.1/0001.patch", mail(1, 61))
    box.write("patches/s/6.9/0001.patch", mail(1, 69))
    assert "trying 6.9's" in box.invoke("build", "--series", "s").err
    assert box.answer("--series", "s") == 69

    box.write("patches/s/6.12/0001.patch", mail(1, 12))
    assert box.answer("--series", "s") == 12


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(mail(1, 7).replace("\n", "\r\n"), id="crlf"),
        pytest.param(f"{HEADERS}\n" + diff(1, 7).replace("\n", "\r\n"), id="crlf-in-the-diff"),
        pytest.param(mail(1, 4) + mail(4, 7).replace("\n", "\r\n"), id="crlf-in-one-mail"),
        pytest.param("\ufeff" + mail(1, 7), id="byte-order-mark"),
        pytest.param(f"\n\n{mail(1, 7)}\n\n", id="blank-lines"),
        pytest.param(mail(1, 7).rstrip(), id="no-last-newline"),
        pytest.param(diff(1, 7), id="plain-diff"),
        pytest.param(mail(1, 4) + "\n" + mail(4, 7), id="mbox"),
        pytest.param(encoded("base64", base64.encodebytes(diff(1, 7).encode())), id="base64"),
        pytest.param(
            encoded("base64", base64.encodebytes(diff(1, 7).replace("\n", "\r\n").encode())),
            id="base64-crlf",
        ),
        pytest.param(
            encoded("quoted-printable", quopri.encodestring(diff(1, 7).encode(), quotetabs=True)),
            id="quoted-printable",
        ),
    ],
)
def test_a_patch_as_people_save_it(box, saved):
    box.write("patches/s/0001.patch", saved)

    assert box.answer("--series", "s") == 7


@pytest.mark.parametrize("imported", [False, True])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_patch_to_a_file_that_has_crlf(box, line_end, imported):
    (box.linux / "kernel/answer.h").write_bytes(b"#define ANSWER 1\r\n")
    box.release("6.12")
    change = mail(1, 7).replace("ANSWER 1", "ANSWER 1\r").replace("ANSWER 7", "ANSWER 7\r")
    saved = box.write(
        "in" if imported else "patches/s/0001.patch", change.encode().replace(b"\n", line_end)
    )
    if imported:
        assert box.invoke("import", "--mail", saved, "--name", "s").status == 0

    assert box.answer("--series", "s") == 7


def test_a_conflict_names_patch_file_and_hunk_and_applies_nothing(box):
    box.commit()
    main = box.linux / "kernel/main.c"
    main.write_text(main.read_text().replace("return 0", "return 10"))
    box.write("patches/s/0001-good.patch", mail(1, 2))
    stale = box.git("diff").replace(" static int second", " static long second")
    box.write("patches/s/0002-stale.patch", stale)

    message = box.refuses("build", "--series", "s")

    assert "0002-stale.patch does not apply" in message
    assert "kernel/main.c, hunk #2: @@ -18," in message
    assert box.answer("--series", "none") == 1


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("0001.patch", "Just some words.\n", "holds no diff"),
        ("0001.patch", "", "holds no diff"),
        ("0001.patch", mail(1, 2).encode("utf-16"), "UTF-8"),
        ("0001.patch", mail(1, 2).replace("answer.h", "absent.h"), "absent.h"),
        ("0001.patch", mail(1, 2).replace("kernel/", "../"), "../answer.h"),
        ("notes.txt", "", "no *.patch files"),
        ("series.toml", "stacks-on = [", "series.toml"),
        ("series.toml", 'stacks-on = "s"', "must be a list"),
        ("series.toml", 'stack-on = ["s"]', "'stack-on'"),
        ("series.toml", 'stacks-on = ["gone"]', "'gone'"),
        ("series.toml", 'stacks-on = ["s"]', "s -> s"),
    ],
)
def test_a_bad_series(box, name, content, cause):
    box.write(f"patches/s/{name}", content)

    assert cause in box.refuses("build", "--series", "s")


def test_an_oversized_patch_is_refused_unread(box):
    with box.write("patches/s/0001.patch", "").open("wb") as file:
        file.truncate(1 << 40)

    assert "limit of 64 MiB" in box.refuses("build", "--series", "s")


def test_a_device_in_place_of_a_patch_is_not_read(box):
    box.write("patches/mine/series.toml", "").with_name("a.patch").symlink_to("/dev/zero")

    assert "not a regular file" in box.refuses("build", "--series", "mine")
