"""No cache on the way from a tree to a kernel hides a change."""

import os
import shutil
import subprocess
import time

import pytest

from patchbed.kbuild import kbuild


def test_a_changed_fragment(box):
    fragment = box.write("mine.config", 'CONFIG_CMDLINE="one"\n')
    box.build("--config", fragment)
    stat = fragment.stat()

    fragment.write_text('CONFIG_CMDLINE="two"\n')
    os.utime(fragment, ns=(stat.st_atime_ns, stat.st_mtime_ns))

    assert 'CONFIG_CMDLINE="two"' in box.config("--config", fragment)


def test_another_compiler(box, tmp_path, monkeypatch):
    box.replace(box.linux / "kernel/answer.h", "1", "(1 + VERSION)")
    real, gcc = shutil.which("gcc"), tmp_path / "gcc"
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for version in (3, 40):
        gcc.write_text(
            f'#!/bin/sh\n[ "$1" != --version ] || exec echo gcc {version}\n'
            f'exec {real} -DVERSION={version} "$@"\n'
        )
        gcc.chmod(0o755)

        assert box.answer("--source", box.linux) == 1 + version


@pytest.fixture
def compiled(tmp_path):
    """The object of main.c, compiled as kbuild would, and whether ccache had it."""
    env = os.environ | {"CCACHE_DIR": str(tmp_path / "ccache"), "CCACHE_STATSLOG": "stats"}

    def compile_it():
        (tmp_path / "stats").write_text("")
        time.sleep(1.1)  # ccache distrusts a file that is as new as the command.
        command = [kbuild.BIN / "patchbed-cc", "gcc", "-Wp,-MMD,.main.o.d", "-c", "main.c"]
        subprocess.run(command, cwd=tmp_path, env=env, check=True)
        return (tmp_path / "main.o").read_bytes(), "cache_hit" in (tmp_path / "stats").read_text()

    return compile_it


def test_an_object_is_cached_until_its_header_changes(tmp_path, compiled):
    (tmp_path / "main.c").write_text('#include "text.h"\nchar text[] = TEXT;\n')
    for text, cached in ("before", False), ("after!", False), ("before", True):
        (tmp_path / "text.h").write_text(f'#define TEXT "{text}"\n')

        code, hit = compiled()

        assert (text.encode() in code, hit) == (True, cached)


@pytest.mark.parametrize("where", ["main.c", "embed.h"])
def test_a_file_that_only_the_assembler_reads(tmp_path, compiled, where):
    (tmp_path / "main.c").write_text('#include "embed.h"\n')
    (tmp_path / "embed.h").write_text("")
    (tmp_path / where).write_text('asm(".incbin \\"blob\\"");\n')
    for text in b"before", b"after!":
        (tmp_path / "blob").write_bytes(text)

        assert text in compiled()[0]


@pytest.mark.parametrize(
    ("file", "asked"),
    [("kernel/main.c", False), ("scripts/probe.c", True), ("Kconfig", True), ("Makefile", True)],
)
def test_kconfig_is_asked_again_unless_only_code_changed(box, file, asked):
    box.build("--source", box.linux)
    box.replace(box.linux / file, "", "\n")

    assert "CONFIG_PRINTK=y" in box.config("--source", box.linux)
    assert ("allnoconfig" in (box.root / "build/build.log").read_text()) == asked


def test_a_config_that_was_refused_does_not_stay(box):
    box.build("--source", box.linux)
    box.write("bad.config", "CONFIG_PRINTK=n\nCONFIG_HAVE_MAGIC=y\n")
    box.refuses("build", "--source", box.linux, "--config", "bad.config")
    box.replace(box.linux / "kernel/main.c", "", "\n")

    assert "CONFIG_PRINTK=y" in box.config("--source", box.linux)
