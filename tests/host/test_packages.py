"""`doctor` installs what it can, and neither removes a package nor advises that."""

import os
from pathlib import Path

import pytest

from patchbed import doctor

# Like Debian's with gcc-multilib installed. A package brings a program of the same name.
APT_GET = """#!/bin/sh
[ "$1" = install ] || exit 0
bin=$(dirname "$0")
case " $* " in *" unknown "*) echo "E: Unable to locate package unknown" >&2; exit 100 ;; esac
case " $* " in *" rival "*)
    echo "The following packages have unmet dependencies:"
    echo " rival-12 : Conflicts: gcc-multilib but 4:12.2.0-3 is to be installed"
    exit 100 ;;
esac
case " $* " in *" cross-gcc "*)
    case " $* " in
    *" --no-remove "*) echo "E: Packages need to be removed" >&2; exit 100 ;;
    *" --simulate "*) echo "Remv gcc-multilib [4:12.2.0-3]" ;;
    *) rm "$bin/gcc-multilib" ;;
    esac ;;
esac
case " $* " in *" --simulate "*) exit 0 ;; esac
if [ -e "$bin/../locked" ]; then
    case " $* " in *DPkg::Lock::Timeout=*) ;; *) echo "E: Could not get lock" >&2; exit 100 ;; esac
fi
shift
for word; do case $word in -*) ;; *) install /dev/null "$bin/$word" ;; esac; done
"""


def needs(*names):
    return lambda *_: [doctor.Need(name, name) for name in names]


@pytest.fixture
def installed(box, monkeypatch):
    apt = box.write("bin/apt-get", APT_GET)
    apt.chmod(0o755)
    box.write("bin/gcc-multilib", "")
    monkeypatch.setenv("PATH", str(apt.parent), prepend=os.pathsep)
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: {"ID": "debian"})
    monkeypatch.setattr(doctor, "as_root", lambda command: command)
    monkeypatch.setattr(doctor, "to_build", needs("builder"))
    monkeypatch.setattr(doctor, "to_boot", needs())
    monkeypatch.setattr(doctor, "for_every_day", needs("cross-gcc", "linter", "unknown", "rival"))
    return lambda: {path.name for path in apt.parent.iterdir()} - {"apt-get"}


def test_a_package_that_conflicts_or_is_unknown_is_left_out_alone(box, installed):
    outcome = box.invoke("doctor", "--install")

    assert (outcome.status, installed()) == (0, {"gcc-multilib", "builder", "linter"})
    assert "left out cross-gcc: to install it, apt would remove gcc-multilib" in outcome.err
    assert "left out unknown: apt cannot install it: Unable to locate" in outcome.err


def test_it_waits_for_another_apt(box, installed):
    box.write("locked", "")

    assert box.invoke("doctor", "--install").status == 0
    assert "builder" in installed()


def test_an_essential_package_that_conflicts_is_an_error(box, installed, monkeypatch):
    monkeypatch.setattr(doctor, "to_build", needs("cross-gcc"))

    outcome = box.invoke("doctor", "--install")

    assert (outcome.status, installed()) == (3, {"gcc-multilib", "linter"})
    assert "cross-gcc is missing" in outcome.err


def test_the_advice_removes_nothing_and_names_the_conflict(box, installed):
    assert box.invoke("doctor").out.splitlines()[-3:] == [
        "To install: apt-get install --yes --no-remove --no-install-recommends "
        "builder linter unknown",
        "left out cross-gcc: to install it, apt would remove gcc-multilib",
        "left out rival: it conflicts with gcc-multilib",
    ]
    assert installed() == {"gcc-multilib"}


def test_bootstrap_removes_nothing():
    lines = (Path(__file__).parents[2] / "bootstrap").read_text().splitlines()

    assert {"--no-remove" in line for line in lines if "apt-get install" in line} == {True}


def test_only_all_installs_what_a_task_can_fetch_by_itself(box):
    def listed(*flags):
        return {
            line.split()[1]
            for line in box.invoke("doctor", *flags).out.split("\n\n")[0].split("\n")
        }

    assert {"gdb", "riscv64-linux-gnu-gcc"} <= listed("--all") - listed()
