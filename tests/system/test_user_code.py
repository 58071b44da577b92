"""A developer's own reproducer and module."""

import pytest

PROGRAM = """#include <linux/bpf.h>
#include <stdio.h>
#include "beside.h"
int main(int argc, char **argv)
{ printf("%d %s\\n", BPF_FUNC_output_data, argv[1]); return STATUS; }
"""
MODULE = """#include <linux/module.h>
static int __init start(void) { pr_info("hello from mine\\n"); WARN_ON(BROKEN); return 0; }
module_init(start);
MODULE_DESCRIPTION("A test");
MODULE_LICENSE("GPL");
"""


def test_a_program_gets_the_series_headers_and_its_arguments_as_typed(user):
    (user.root / "my repro.c").write_text(PROGRAM)
    (user.root / "beside.h").write_text("#define STATUS 7\n")

    result = user.invoke("run", "--compile", "my repro.c", "--", "./my repro", "a  $b'", status=7)

    assert result.stdout == "213 a  $b'\n"


def test_a_programs_error_names_the_users_file(user):
    (user.root / "bad.c").write_text("\nint x = ;\n")

    stderr = user.invoke("run", "--compile", "bad.c", "./bad", status=2).stderr

    assert f"{user.root}/bad.c:2:9: error" in stderr


@pytest.mark.parametrize(
    ("broken", "status", "shown"),
    [("0", 0, "hello from mine"), ("1", 1, "mine.c:2"), ("", 2, "{folder}/mine.c:2:")],
)
@pytest.mark.long
def test_a_module_is_built_and_judged(user, broken, status, shown):
    (folder := user.root / "driver").mkdir(exist_ok=True)
    (folder / "mine.c").write_text(MODULE.replace("BROKEN", broken))
    (folder / "Makefile").write_text("obj-m += mine.o\n")
    user.invoke("stop")

    result = user.invoke("run", "--module", "driver", "insmod mine.ko; dmesg", status=status)

    assert shown.format(folder=folder) in result.stdout + result.stderr
    assert sorted(path.name for path in folder.iterdir()) == ["Makefile", "mine.c"]


@pytest.mark.long
def test_a_modules_stack_has_its_files_and_lines(user):
    (folder := user.root / "traced").mkdir()
    (folder / "mine.c").write_text(MODULE.replace("BROKEN", "1"))
    (folder / "Kbuild").write_text("obj-m += mine.o\n")

    result = user.invoke("run", "--module", "traced", "insmod mine.ko", status=1)

    assert f"[mine] ({folder}/mine.c:2)" in result.stderr


def test_a_program_is_linked_with_the_libraries_that_it_uses_and_takes_flags(user):
    source = (
        "#include <liburing.h>\nint main(void) { return io_uring_major_version() ? STATUS : 0; }\n"
    )
    (user.root / "ring.c").write_text(source)

    user.invoke(
        "run", "--compile", "ring.c", "--cflags", "-O2 '-DSTATUS=(3 + 4)'", "./ring", status=7
    )


def test_modules_as_vendors_write_them(user):
    """The first that is named needs the second's export, and its Makefile's outer half."""
    files = {
        "bus/Kbuild": "obj-m += bus.o\n",
        "bus/bus.c": '#include <linux/module.h>\n#include "../include/bus.h"\n'
        'int bus(void) { return 0; }\nEXPORT_SYMBOL_GPL(bus);\nMODULE_LICENSE("GPL");\n',
        "include/bus.h": "int bus(void);\n",
        "dev/probe.sh": "#!/bin/sh\necho -DPROBED=0\n",
        "dev/mine.c": '#include "bus.h"\n' + MODULE.replace("BROKEN", "bus() + PROBED + GIVEN"),
        "dev/Makefile": "ifneq ($(KERNELRELEASE),)\nobj-$(CONFIG_MINE) += mine.o\n"
        "ccflags-y += -I$(PWD)/../include $(shell $(src)/probe.sh) -DGIVEN=$(GIVEN)\n"
        "else\nexport CONFIG_MINE = m\n"
        "all:\n\tmake -C /lib/modules/$(shell uname -r)/build M=$(PWD) GIVEN=0 modules\nendif\n",
    }
    for name, text in files.items():
        (path := user.root / "vendor" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (user.root / "vendor/dev/probe.sh").chmod(0o755)
    words = "--module", "vendor/dev", "--module", "vendor/bus"

    result = user.invoke("run", *words, "insmod bus.ko && insmod mine.ko && dmesg", timeout=600)

    assert "hello from mine" in result.stdout
    assert sum(path.is_file() for path in (user.root / "vendor").rglob("*")) == len(files)
