"""The layout of ftrace:bpf on 32-bit x86. No guest runs that, so a static_assert is the judge."""

import platform
import shutil
import subprocess

import pytest

from patchbed.kbuild import request
from patchbed.kbuild.make import environment
from patchbed.progress import SILENT
from patchbed.settings import BuildSettings
from patchbed.source.apply import apply
from patchbed.trust import USER
from patchbed.workspace import Workspace

OPTIONS = ("MODULES", "KPROBES", "FTRACE", "KPROBE_EVENTS", "BPF_SYSCALL", "BPF_EVENTS")
OBJECT = "kernel/trace/trace_event_perf.o"
PADDING = "__field(u32, reserved)"


@pytest.fixture
def source(user):
    """The checkout of the kernel under test, with its series."""
    workspace = Workspace(user.root)
    wanted = BuildSettings(base=user.status()["base_pinned"])
    base = request.base_tree(workspace, wanted, SILENT)
    tree = apply(base, request.stack_for(workspace, wanted), SILENT)
    with tree.repo.locked(SILENT):
        tree.repo.check_out(tree.id)
        yield tree.repo.checkout


def test_data_has_its_described_offset_and_a_wrong_one_does_not_compile(source, tmp_path):
    def make(*arguments):
        cross = "" if platform.machine() == "x86_64" else "x86_64-linux-gnu-"
        command = ["make", "-s", f"O={tmp_path}", "ARCH=i386", f"CROSS_COMPILE={cross}", *arguments]
        env = environment(USER)
        return subprocess.run(command, cwd=source, env=env, capture_output=True, text=True)

    (tmp_path / "wanted").write_text("".join(f"CONFIG_{option}=y\n" for option in OPTIONS))
    for step in (["allnoconfig", f"KCONFIG_ALLCONFIG={tmp_path}/wanted"], [OBJECT]):
        result = make(*step)
        assert result.returncode == 0, result.stderr
    config = (tmp_path / ".config").read_text().splitlines()
    assert {"CONFIG_X86_32=y", "CONFIG_BPF_EVENTS=y"} <= set(config)

    # make prefers a file in the object tree to the source's own, which so stays as it is.
    for name in ("trace_event_perf.c", "trace.h", "trace_probe.h", "trace_output.h"):
        shutil.copy(source / "kernel/trace" / name, tmp_path / "kernel/trace")
    entries = (source / "kernel/trace/trace_entries.h").read_text()
    assert entries.count(PADDING) == 1
    (tmp_path / "kernel/trace/trace_entries.h").write_text(entries.replace(PADDING, ""))
    (tmp_path / OBJECT).unlink()

    result = make(OBJECT)

    assert result.returncode != 0
    assert 'static assertion failed: "offsetof(struct bpf_sample_entry, data)' in result.stderr
