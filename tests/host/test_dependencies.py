import pytest

from patchbed.arch import ARCHES
from patchbed.kconfig import solving
from patchbed.kconfig.parsing import Kconfig

OPTIONS = """
config A
	bool "a"
config B
	tristate "b"
config ON
	bool "on"
config MOD
	tristate "mod"
config DEEP
	bool "deep"
	depends on A && B
config COMPILE_TEST
	bool "test"
config NEVER
	bool
config HELPER
	bool
config USER
	bool "user"
	select HELPER if A
config OLD_NAME
	bool "old name"
	select A
config FOLLOWS
	def_bool A
config VERSION
	int
choice
	prompt "one of"
config FIRST
	bool "first"
config SECOND
	bool "second"
endchoice
menu "hidden"
	visible if A
config INSIDE
	bool "inside"
endmenu
config IT
	tristate "it"
"""
VALUES = {"ON": "y", "MOD": "m", "FIRST": "y", "VERSION": "120200", "MODULES": "y"}


def solve(folder, condition, value="y", fixed=()):
    (folder / "Kconfig").write_text(f"{OPTIONS}\tdepends on {condition}\n")
    changes = solving.to_grant("IT", value, Kconfig(folder, ARCHES["x86_64"]), VALUES, fixed)
    return changes and " ".join(f"{name}={value}" for name, value in changes.items())


@pytest.mark.parametrize(
    ("condition", "before"),
    [
        ("A && B", "A=y B=y"),
        ("DEEP || B", "B=y"),
        ("DEEP", "A=y B=y DEEP=y"),
        ("A || ON", ""),
        ("!ON", "ON=n"),
        ("!(ON && A)", ""),
        ("MOD", "MOD=y"),
        ("B || !B", ""),
        ("B=y && ON != n && A = n", "B=y"),
        ("HELPER", "USER=y A=y"),
        ("FOLLOWS", "A=y"),
        ("SECOND", "SECOND=y"),
        ("INSIDE", "A=y INSIDE=y"),
        ("VERSION >= 50000 && $(success,test $(X) = 1) && A", "A=y"),
        ("B if ON", "B=y"),
        ("B if A", ""),
    ],
)
def test_what_must_change_first(tmp_path, condition, before):
    assert solve(tmp_path, condition) == f"{before} IT=y".strip()


def test_a_module_is_content_with_modules(tmp_path):
    assert solve(tmp_path, "MOD && B", "m") == "B=m IT=m"


@pytest.mark.parametrize(
    "condition",
    [
        "NEVER",
        "UNKNOWN || COMPILE_TEST",
        "VERSION < 50000",
        "IT",
        "A",
        "OLD_NAME",
        "!ON",
        "SECOND",
        "m",
    ],
)
def test_what_cannot_be_had(tmp_path, condition):
    assert solve(tmp_path, condition, fixed={"A", "ON", "FIRST"}) is None


def test_a_hidden_option_is_selected_by_the_option_that_brings_least_along(tmp_path):
    (tmp_path / "Kconfig").write_text(
        'config SUBSYSTEM\n\tbool "all"\n\tselect HIDDEN\n\tselect BUS\n'
        'config LEAF\n\tbool "leaf"\n\tselect HIDDEN\n'
        "config HIDDEN\n\tbool\nconfig BUS\n\tbool\n"
    )

    assert solving.to_grant("HIDDEN", "y", Kconfig(tmp_path, ARCHES["x86_64"]), {}) == {"LEAF": "y"}
