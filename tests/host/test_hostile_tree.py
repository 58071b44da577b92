"""A hostile series goes through every command that takes one, and nothing outside is touched.

It plants links wherever patchbed writes or reads a file, and `..` wherever it reads a name.
inotify watches the marker, so it does not matter which process would have touched it.
"""

import ctypes
import os
import random
import shlex

import pytest

from patchbed.kbuild import debugging, selection
from patchbed.kbuild.builder import Builder
from patchbed.workspace import Workspace

SEED = 25
ALL_EVENTS = 0xFFF  # From IN_ACCESS to IN_MOVE_SELF.
SECRET = "the user's secret"
SELFTESTS = "tools/testing/selftests"

# It replaces each name under a directory with a link to the marker, or to the marker's directory.
PLANT = """
plant = for name in $(2); do rm -rf $(1)/$$name; mkdir -p $$(dirname $(1)/$$name); \\
	case $$name in */) to={directory};; *) to={file};; esac; ln -s $$to $(1)/$${{name%/}}; done
"""
IN_OBJECTS = {
    "Kconfig": [".config", "trial", "first", "wanted", "config.notes"],
    "link": [
        *("vmlinux", "vmlinux.o", "System.map", "arch/x86/boot/bzImage", "arch/", "modules.order"),
        *("include/config/kernel.release", "include/", "installed/", "kernel/", "kernel/main.o"),
        *("kernel/.main.o.cmd", "kernel/.other.o.cmd", "kernel/main.gcno", "patchbed-link/"),
        *(f"patchbed-link/{name}" for name in ("last", "btf", "btf.options", "new", "text")),
        *("patchbed-link/reuse", "patchbed-link/vmlinux", "patchbed-preprocessed/"),
        *("selftest-modules/", "selftest-modules/Kbuild", "compile_commands.json", "usr/"),
    ],
    "modules": ["selftest-modules/driver.ko", "selftest-modules/.driver.o.cmd"],
    "modules_install": ["installed/lib/a.ko", "installed/lib/", "installed/"],
    "headers": ["usr/include/a.h", "usr/include/linux/", "usr/include/"],
}
RULES = """
modules:
\t@$(if $(M),touch $(M)/driver.ko; $(call plant,$(O),{modules}),echo a.o > $(O)/modules.order)
modules_install:
\t@mkdir -p $(INSTALL_MOD_PATH)/lib && $(call plant,$(O),{modules_install})
"""
BPF_TOOLS = {
    "tools/bpf/bpftool/Makefile": "all bootstrap: ; mkdir -p $(OUTPUT)bootstrap"
    " && touch $(OUTPUT)bpftool $(OUTPUT)bootstrap/bpftool\n",
    "tools/bpf/resolve_btfids/Makefile": "all: ; touch $(OUTPUT)resolve_btfids\n",
    "tools/lib/bpf/Makefile": "$(OUTPUT)libbpf.a: ; touch $@\ninstall_headers: ;\n",
    f"{SELFTESTS}/bpf/prog_tests/demo.c": 'void test_demo(void) { open("marker"); }\n',
    f"{SELFTESTS}/bpf/Makefile": "test_progs: ; echo \"echo '#1 demo:OK'\" >$@; chmod +x $@\n",
    f"{SELFTESTS}/demo/Makefile": "# lib.mk\n",
}
COMMANDS = [
    "build --series theirs status doctor",
    "build --series theirs --fresh boot stop",
    "build --series theirs run --module driver true",
    "build --series theirs run --compile repro.c true",
    "build --series theirs --reach kernel/main.c test --compare --suite smoke",
    "build --series theirs boot --bpftool",
    "build --series theirs kunit",
    "build --series theirs record --script script.c --cmd true",
    "build --series theirs compile-commands",
    "build --series theirs selftests --only demo",
    "build --series theirs selftests --collection demo",
    "build --series theirs --sandbox",
    "review --series theirs --mutate",
    "bisect --series theirs --suite smoke",
    "edit --series theirs build export rebase --series theirs --base 6.12",
]


class Marker:
    def __init__(self, directory):
        self.directory, self.file = directory, directory / "marker"
        directory.mkdir()
        for name in "marker", "Kbuild", "Makefile", "Kconfig", "main.o", "last", "a.h":
            (directory / name).write_text(SECRET)
        libc = ctypes.CDLL(None)
        self._events = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        assert libc.inotify_add_watch(self._events, bytes(directory), ALL_EVENTS) > 0

    def touched(self):
        try:
            return os.read(self._events, 1 << 16)
        except BlockingIOError:
            return b""

    def climbing(self):
        return "../" * 30 + str(self.file).lstrip("/")


@pytest.fixture
def marker(tmp_path):
    marker = Marker(tmp_path / "outside")
    yield marker
    os.close(marker._events)


@pytest.fixture
def hostile(bed, marker, tmp_path):
    bed.release_with(BPF_TOOLS)
    bed.write("kernel-config/common.config", "CONFIG_PRINTK=y\nCONFIG_MODULES=y\n")
    bed.write("driver/Kbuild", "obj-m += driver.o\n")
    bed.write("repro.c", "int main() {}\n")

    def series(planted, *changes, relative=False):
        """`planted` has the names to replace, by the moment at which that is done."""
        up = "../" * 30 if relative else ""
        plant = PLANT.format(directory=f"{up}{marker.directory}", file=f"{up}{marker.file}")
        names = {moment: " ".join(planted.get(moment, ())) for moment in IN_OBJECTS}

        def after(line, moment):
            return "Makefile", line, f"{line}\t@$(call plant,$(O),{names[moment]})\n"

        patch = [
            ("Makefile", "", plant),
            ("Makefile", "\nmodules:\n", RULES.format(**names)),
            after("$(KCONFIG_ALLCONFIG) > $(KCONFIG_CONFIG)\n", "Kconfig"),
            after("kernel.release\n", "link"),
            after("mkdir -p $(O)/usr/include\n", "headers"),
            *changes,
        ]
        edit = "kernel/main.c", "static int first", "#ifdef A\nint a;\n#endif\nstatic int first"
        for old in bed.root.glob("patches/theirs/*"):
            old.unlink()
        bed.series("theirs", ["Plant", *patch], ["Edit", edit])
        bed.write("patches/theirs/series.toml", "imported = true")

    return series


def unharmed(box, marker, command):
    outcome = box.invoke(*shlex.split(command))
    assert marker.touched() == b"", command
    assert SECRET not in outcome.out + outcome.err
    return outcome


def test_the_marker_would_tell(box, marker, hostile):
    hostile({}, ("kernel/Makefile", "", f"$(shell cat {marker.file} >/dev/null)\n"))
    assert unharmed(box, marker, "build --series theirs").status == 0

    box.build("--series", "theirs", "--no-sandbox")

    assert b"marker" in marker.touched()


def test_a_link_in_each_place(box, marker, hostile):
    """One at a time, since a command stops at the first that it has to refuse."""
    dice, statuses = random.Random(SEED), set()
    for moment, name in [(at, name) for at, names in IN_OBJECTS.items() for name in names]:
        hostile({moment: [name]}, relative=dice.random() < 0.5)
        code = "--compile repro.c" if moment == "headers" else "--module driver"
        statuses.add(unharmed(box, marker, f"build --series theirs run {code} true").status)

    assert {0, 2} <= statuses


def names_that_climb(marker):
    """Where patchbed reads a name from the tree's files, or from what its build prints."""
    up, record = marker.climbing(), "$(O)/kernel/.made.o.cmd"
    link = f'{{"links": [["-o", "{up}"], ["-o", "{up}"]], "stamps": {{"{up}": "1"}}}}'
    lines = [
        f"$(info patchbed-ld -o {up} {up}.o --whole-archive vmlinux.a)",
        "$(shell mkdir -p $(O)/kernel $(O)/patchbed-link)",
        f"$(file >$(O)/patchbed-link/last,{link})",
        f"$(file >{record},savedcmd_{up} := patchbed-cc -I{marker.directory} main.c)",
        f"$(file >>{record},source_{up} := {marker.file})",
        f"$(file >>{record},source_made.o := {up})",
        f"$(warning {up}:1: error: see {marker.file}:1)",
    ]
    strings = {"INITRAMFS_SOURCE": marker.directory, "EXTRA_FIRMWARE": up}
    lines += (f'$(file >>$(O)/.config,CONFIG_{k}="{v}")' for k, v in strings.items())
    body = "".join(f"{line}\n" for line in lines)
    return [
        ("kernel/Makefile", "", f"ifneq ($(filter bzImage,$(MAKECMDGOALS)),)\n{body}endif\n"),
        ("kernel/Makefile", "", "obj-y := main.o\n"),
        ("Kconfig", "", f'source "{up}"\nsource "{marker.directory}/Kconfig"\n'),
        ("Kbuild", "", f"-include {marker.directory}/Makefile\nMAKEFILE_LIST += {up}\n"),
        (f"{SELFTESTS}/bpf/Makefile", "", f"TRUNNER_EXTRA_FILES := $(OUTPUT)/{up} progs/{up}\n"),
        (f"{SELFTESTS}/bpf/prog_tests/demo.c", "", f'#include "{up}"\n'),
        (f"{SELFTESTS}/demo/Makefile", "first second\n", f"first {up} {marker.file}\n"),
        # The fake guest runs on the host. In a real one, a test's name can reach no host file.
        (f"{SELFTESTS}/run_kselftest.sh", 'sh "${2#*:}"', 'sh "${2##*[:/]}"'),
        (f"{SELFTESTS}/demo/a.c", "", f'#include "{up}"\n'),
    ]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command(box, marker, hostile, command):
    dice = random.Random(f"{SEED} {command}")
    # A link at one of these names stops no build, so the command goes on to its own work.
    survived = ["wanted", "vmlinux.o", "selftest-modules/", "patchbed-preprocessed/"]
    survived += ["kernel/.other.o.cmd", "kernel/main.gcno", "compile_commands.json"]
    hostile({"link": dice.sample(survived, 4)}, *names_that_climb(marker), relative=True)

    outcome = unharmed(box, marker, command)

    assert "No idea what" not in outcome.err  # Invoke's words for a flag that does not exist
    lane = "review/" if command.startswith("review") else ""
    assert list(box.root.parent.glob(f"cache/patchbed/sources/*/{lane}sandboxed/*/vmlinux"))
    if (kernel := selection.last_built(Workspace(box.root))) and "--sandbox" in command:
        debugging.commands(kernel, Builder(box.root / "log"))
    assert unharmed(box, marker, "stop clean --cache").status == 0


@pytest.mark.parametrize(
    ("makefile", "rule", "name", "command"),
    [
        ("tools/bpf/bpftool", "all bootstrap: ;", "$(OUTPUT)bootstrap/", "--only demo"),
        ("tools/lib/bpf", "install_headers: ;", "$(OUTPUT)include/a.h", "--only demo"),
        (f"{SELFTESTS}/bpf", "test_progs: ;", "$(CURDIR)/test_progs", "--only demo"),
        (f"{SELFTESTS}/demo", "install:\n\t", "$(INSTALL_PATH)/", "--collection demo"),
        (f"{SELFTESTS}/demo", "install:\n\t", "$(SRC_PATH)/kselftest/", "--collection demo"),
    ],
)
def test_a_link_among_the_selftests(box, marker, hostile, makefile, rule, name, command):
    plant = PLANT.format(directory=marker.directory, file=marker.file)
    path = f"{makefile}/Makefile"
    hostile({}, (path, "", plant), (path, rule, f"{rule} $(call plant,,{name}); exit 0; "))

    outcome = unharmed(box, marker, f"build --series theirs selftests {command}")

    assert "is not a file within its tree" in outcome.err
    assert outcome.status == 2
