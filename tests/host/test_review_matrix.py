"""Faults that only another config, compiler or architecture shows."""

import pytest
from reviews import checks, having, only, reply, review

from patchbed.reviews.matrix import declarations

MAIN, MAKEFILE, DRIVER = "kernel/main.c", "kernel/Makefile", "kernel/driver.c"
MATRIX = "module,options,clang,32-bit,architectures,Kconfig,link"
# Modules, selects and architectures, which the fake kbuild otherwise does without.
KBUILD = """
real-obj-m = $(addprefix $(O)/kernel/,$(obj-m))
$(real-obj-m): options += -DMODULE
options += -DARCH_$(ARCH)
override CC += $(if $(filter x86,$(ARCH)),$(if $(CONFIG_64BIT),,-DBITS_32))
modules: $(real-obj-m)
\t@for o in $^; do ! nm -u $$o | grep -q hidden || { echo 'ERROR: modpost: "hidden" undefined!'; exit 1; }; done
"""  # noqa: E501
SELECTS = """\
END {
\tfor (name in selects)
\t\tif (wanted[name] ~ /[ym]/) {
\t\t\twanted[other = selects[name]] = "y"
\t\t\tif (other in needs && wanted[needs[other]] != "y")
\t\t\t\tprint "WARNING: unmet direct dependencies detected for " other >"/dev/stderr"
\t\t}
}
"""
KCONFIG = """\
config DRIVER
\ttristate "Driver"
\tselect CORE
config CORE
\tbool "Core"
config EXTRA
\tbool "Extra"
config 64BIT
\tbool "64"
"""
CORE_H = """\
struct core_device {
\tint id;
#ifdef CONFIG_EXTRA
\tint extra;
#endif
};
int core_register(void);
"""
TREE = {
    "Kconfig": KCONFIG,
    "arch/x86/Kconfig": 'config 64BIT\n\tbool "64"\n',
    "arch/s390/Kconfig": "\n",
    "scripts/Makefile.clang": "\n",
    MAKEFILE: "obj-$(CONFIG_DRIVER) += driver.o\nobj-$(CONFIG_CORE) += core.o\n",
    "kernel/core.h": CORE_H,
    "kernel/core.c": "#define EXPORT_SYMBOL(name)\nint core_register(void)\n{\n\treturn 0;\n}\n"
    "EXPORT_SYMBOL(core_register);\nint hidden(void)\n{\n\treturn 0;\n}\n",
    DRIVER: '#include "core.h"\nint probe(struct core_device *device)\n{\n'
    "\treturn device->id + core_register();\n}\n",
}


@pytest.fixture
def tree(box):
    awk = box.linux / "scripts/conf.awk"
    box.replace(awk, '"string"', '"tristate"')
    box.replace(awk, "\tnext\n}\n", '\tif ($1 == "select")\n\t\tselects[name] = $2\n\tnext\n}\n')
    box.replace(awk, "END {\n", SELECTS + "END {\n")
    with (box.linux / "Makefile").open("a") as makefile:
        makefile.write(KBUILD)
    box.release_with(TREE)
    return box


def failure(tree, *changes):
    """Return the one check that fails a patch, and the text of its findings."""
    tree.series("mine", ["Change", *changes])
    result = review(tree, *only(MATRIX), status=1)
    [(_, name)] = having(result, "failed")
    check = checks(result["patches"][0])[name]
    texts = (f"{found['file']}: {found['text']}" for found in check["findings"])
    assert check["command"].split("\n")[1] in reply(tree)
    return name, "\n".join([*texts, check["command"]])


def test_a_sound_patch_passes_in_every_row(tree):
    tree.series("mine", ["Change", (DRIVER, "id +", "id -"), ("Kconfig", "", "# Drivers\n")])

    result = review(tree, *only(MATRIX), status=0)

    assert having(result, "passed") == [(1, name) for name in ("applies", *MATRIX.split(","))]


@pytest.mark.parametrize(
    ("check", "macro", "words"),
    [
        ("module", "MODULE", "allmodconfig kernel/driver.o"),
        ("clang", "__clang__", "CC=clang"),
        ("32-bit", "BITS_32", "64BIT=n"),
        ("architectures", "ARCH_s390", "ARCH=s390 LLVM="),
    ],
)
def test_a_warning_that_one_row_gives_fails_with_the_commands_for_it(tree, check, macro, words):
    name, text = failure(tree, (DRIVER, "", f"#ifdef {macro}\n#warning planted\n#endif\n"))

    assert (name, "planted" in text, words in text) == (check, True, True)


@pytest.mark.parametrize("is_new", [False, True])
def test_a_warning_that_prepare_gives_only_once_counts_if_the_patch_brings_it(tree, is_new):
    prepare = """
prepare: $(O)/syscalls
kernel/driver.o: prepare
$(O)/syscalls: kernel/answer.h
\t@$(if $(filter s390,$(ARCH)),echo "<stdin>:1:2: warning: call $$(cut -d' ' -f3 $<) is missing")
\t@touch $@
"""
    tree.replace(tree.linux / "Makefile", "vmlinux: bzImage\n", f"vmlinux: bzImage\n{prepare}")
    tree.release("6.12")
    changes = (DRIVER, "id +", "id -"), *[("kernel/answer.h", "1", "2")] * is_new
    tree.series("mine", ["Change", *changes])

    result = review(tree, *only("architectures"), status=int(is_new))

    assert result["verdict"] == ("failed" if is_new else "passed")
    assert ("call 2 is missing" in reply(tree)) == is_new


def test_a_warning_that_prepare_gives_once_with_w1_is_not_the_patchs(tree):
    prepare = """
prepare: $(O)/syscalls$(W)
kernel/driver.o: prepare
$(O)/syscalls$(W):
\t@$(if $(W),echo "<stdin>:1:2: warning: a call is missing")
\t@touch $@
"""
    tree.replace(tree.linux / "Makefile", "vmlinux: bzImage\n", f"vmlinux: bzImage\n{prepare}")
    tree.release("6.12")
    tree.series("mine", ["Change", (DRIVER, "id +", "id -")])

    assert review(tree, *only("W=1"), status=0)["verdict"] == "passed"


def test_a_member_that_an_option_hides_fails_in_the_least_config(tree):
    name, text = failure(tree, (DRIVER, "->id", "->extra"))

    assert (name, "no member named 'extra'" in text, "DRIVER=y" in text) == ("options", True, True)


def test_a_driver_of_another_platform_is_compiled_for_it_and_not_booted(tree):
    files = {
        "arch/s390/Kconfig": "config S390\n\tdef_bool y\n",
        "Kconfig": 'config FOREIGN\n\tbool "Foreign"\n\tdepends on S390\n',
        MAKEFILE: "obj-$(CONFIG_FOREIGN) += foreign.o\n",
        "kernel/foreign.c": "int foreign;\n",
    }
    # The fake Kconfig reads only the top file.
    tree.replace(tree.linux / "Makefile", "-v all=1", "-v all=1 -v arch=$(ARCH)")
    awk = 'BEGIN { if (arch == "s390") wanted["S390"] = "y" }\n'
    tree.release_with(files | {"scripts/conf.awk": awk})
    tree.series("mine", ["Change", ("kernel/foreign.c", "", "int a = b;\n")])
    tree.series("sound", ["Change", ("kernel/foreign.c", "foreign", "foreign = 1")])

    check = checks(review(tree, *only("build"), status=1)["patches"][0])["build"]

    assert (check["status"], check["target"]) == ("failed", "s390 clang allmodconfig")
    review(tree, "--series", "sound", "--checks", "build", status=0)


def test_each_option_around_a_change_is_also_on_alone(tree):
    code = "#ifdef CONFIG_MODULES\nint f(struct core_device *it) { return it->extra; }\n#endif\n"

    name, text = failure(tree, (DRIVER, "int probe", f"{code}int probe"))

    assert (name, "MODULES=y" in text) == ("options", True)


def test_a_header_reaches_a_user_that_the_patch_forgot(tree):
    name, text = failure(tree, ("kernel/core.h", "int id;", "int number;"))

    assert (name, text.startswith(f"{DRIVER}: error")) == ("module", True)


def test_a_missing_select_fails_the_link_of_the_least_config(tree):
    name, text = failure(tree, ("Kconfig", "\tselect CORE\n", ""))

    assert (name, "undefined reference to `core_register'" in text) == ("link", True)


def test_a_module_may_use_only_what_is_exported(tree):
    name, text = failure(tree, (DRIVER, "core_register", "hidden"), (DRIVER, "", "int hidden();\n"))

    assert (name, 'modpost: "hidden"' in text, "DRIVER=m" in text) == ("link", True, True)


@pytest.mark.parametrize(("condition", "status"), [("1", 0), ("defined(CONFIG_EXTRA)", 1)])
def test_a_source_that_another_includes_provides_its_symbols(tree, condition, status):
    part = "int part(void)\n{\n\treturn 0;\n}\nEXPORT_SYMBOL(part);\n"
    including = f'#if {condition}\n#include "part.c"\n#endif\n'
    tree.release_with({"kernel/part.c": part, "kernel/core.c": including})
    call = DRIVER, "return device", "int part(void);\n\treturn part() + device"
    tree.series("mine", ["Use it", call])

    outcome = tree.invoke("review", "--series", "mine", "--checks", "link")

    assert (outcome.status, "patchbed: linking " in outcome.err) == (status, bool(status))


def test_an_option_that_the_series_adds_is_also_linked_off(tree):
    name, text = failure(
        tree,
        ("Kconfig", "", 'config NEW\n\tbool "New"\n'),
        (MAKEFILE, "", "obj-$(CONFIG_NEW) += new.o\n"),
        ("kernel/new.c", "", "int new_thing(void)\n{\n\treturn 0;\n}\n"),
        (MAIN, "return ANSWER", "int new_thing(void);\n\treturn new_thing() + ANSWER"),
    )

    assert (name, "new_thing" in text) == ("link", True)


def test_a_division_for_which_the_kernel_has_no_helper_fails(tree):
    name, text = failure(
        tree, (DRIVER, "", "__int128 f(__int128 a, __int128 b) { return a / b; }\n")
    )

    assert (name, "undefined reference to __divti3" in text) == ("link", True)


def test_a_dependency_that_a_selecting_option_lacks_fails(tree):
    name, text = failure(tree, ("Kconfig", '"Core"\n', '"Core"\n\tdepends on EXTRA\n'))

    assert (name, "unmet direct dependencies detected for CORE" in text) == ("Kconfig", True)


@pytest.mark.parametrize(
    "change", [("Documentation/a.txt", "", "Text.\n"), (MAIN, "apart", "away")]
)
def test_a_patch_that_changes_no_code_builds_nothing(tree, tmp_path, change):
    tree.series("mine", ["Reword", change])

    result = review(tree, status=0)

    assert (result["verdict"], result["kernel"], result["tested"]) == ("passed", None, False)
    assert not list(tmp_path.glob("cache/patchbed/sources/*/**/.obj*"))


def test_the_names_that_lines_of_a_header_declare():
    lines = {
        "#define LIMIT(x) \\": ["LIMIT"],
        "\t((x) + 1)": ["LIMIT"],
        "extern __printf(1, 2) int say(const char *format,": ["say"],
        "\t\t...);": ["say"],
        "extern int counts[4];": ["counts"],
        "struct thing {": ["thing"],
        "\tint (*open)(struct thing *it); /* unused; */": ["open", "thing"],
        "\tunsigned int flag : 1;": ["flag", "thing"],
        "DECLARE_STATIC_KEY_FALSE(some_key);": ["some_key"],
    }

    found = [declarations.on_lines("\n".join(lines), [n]) for n in range(1, len(lines) + 1)]

    assert found == list(lines.values())
