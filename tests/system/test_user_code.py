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
