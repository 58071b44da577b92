import subprocess
import sys

import pytest
from invoke.collection import Collection
from invoke.parser import Parser

from patchbed import doctor
from patchbed.errors import HostError
from patchbed.tasks import collection
from patchbed.tasks.base import given, task


def test_a_repeated_task_runs_again(box):
    assert box.invoke("stop", "status", "stop").err.count("no guest is running") == 2


def test_every_flag_has_help_and_only_k_is_short(box):
    box.invoke("status")
    flags = [flag for task in collection(box.root).tasks.values() for flag in task.get_arguments()]

    assert all(flag.help for flag in flags)
    assert {name for flag in flags for name in flag.names if len(name) == 1} == {"k"}


def test_run_help_is_help(box):
    output = subprocess.check_output([sys.executable, "-m", "invoke", "run", "--help"], text=True)

    assert "--fetch" in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("build --base 5.99", "unknown base '5.99': no archive has it"),
        ("build --arch mips", "unknown architecture 'mips'. Known: arm64, riscv64, x86_64"),
        ("build --series nope", "unknown series 'nope'"),
        ("build --profile nope", "unknown profile 'nope'"),
        ("build --ref main", "--ref needs --source"),
        ("build --base 6.12 --source .", "Give one of them"),
        ("boot", "Run: invoke build"),
        ("test", "Run: invoke build"),
        ("dmesg", "Run: invoke boot"),
        ("run --copy absent true", "there is no file absent"),
        ("run --timeout soon true", "whole number"),
    ],
)
def test_bad_flags(box, arguments, cause):
    assert cause in box.refuses(*arguments.split())


def test_flags_beat_the_environment_which_beats_invoke_yaml(box, monkeypatch):
    for name in ("yaml", "env", "flag"):
        box.write(f"kernel-config/profiles/{name}.config", f'CONFIG_CMDLINE="{name}"')
    box.write(
        "invoke.yaml",
        "\ufeffbuild:\r\n\r\n  base: 6.12  \r\n  profile: yaml\r\nvm:\r\n  pmu: off\r\n",
    )

    assert 'CONFIG_CMDLINE="yaml"' in box.config()
    monkeypatch.setenv("INVOKE_BUILD_PROFILE", "env")
    assert 'CONFIG_CMDLINE="env"' in box.config()
    assert 'CONFIG_CMDLINE="flag"' in box.config("--profile", "flag")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("build: [", "line 1"),
        ("build:\n\tbase: x", "line 2"),
        ("- build", "expected sections"),
        ("build: fast", "indented settings"),
        ("base: '6.1'", "belongs in the section 'build:'"),
        ("Build:\n  llvm: true", "lower case"),
        ("build:\n  bsae: x", "unknown setting 'bsae'"),
        ("build:\n  base: 6.10", "both 6.1 and 6.10"),
        ("vm:\n  allow_report:\n    - WARNING: CPU", "Quote text"),
        ("vm:\n  allow_report: '('", "not a regular expression"),
        ("vm:\n  cpus: many", "a whole number"),
        ("vm:\n  cpus: 1", "at least 2"),
        ("vm:\n  pmu: maybe", "auto, off, require"),
    ],
)
def test_a_malformed_invoke_yaml(box, text, cause):
    box.write("invoke.yaml", text)

    message = box.refuses("build")

    assert "invoke.yaml: " in message
    assert cause in message


def test_a_malformed_variable(box, monkeypatch):
    monkeypatch.setenv("INVOKE_VM_CPUS", "many")

    assert "'many'" in box.refuses("status")


@pytest.mark.parametrize(
    ("release", "advice"),
    [
        (
            {"ID": "ubuntu", "ID_LIKE": "debian"},
            "apt-get install --yes --no-remove --no-install-recommends deb",
        ),
        ({"ID": "fedora"}, "dnf install rpm"),
        ({"ID": "nixos"}, "what Debian calls: deb"),
    ],
)
def test_a_missing_tool_comes_with_the_line_that_installs_it(monkeypatch, release, advice):
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: release)

    with pytest.raises(HostError, match=f"(?s)^no-such-tool is missing\n.*{advice}$"):
        doctor.require([doctor.Need("no-such-tool", "deb", "rpm"), doctor.Need("sh", "dash")])


def test_a_tool_that_is_too_old():
    assert doctor.Need("git", "git", minimum=(99, 1)).problem() == "older than 99.1"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], {}),
        (["--use-llvm"], {"use_llvm": True}),
        (["--no-use-llvm"], {"use_llvm": False}),
    ],
)
def test_a_three_state_flag(words, expected):
    @task(use_llvm="Use LLVM.")
    def example(c, use_llvm: bool | None = None):
        pass

    [parsed] = Parser(Collection(example).to_contexts()).parse_argv(["example", *words])

    assert given(**parsed.as_kwargs) == expected
    assert parsed.help_tuples() == [("--[no-]use-llvm", "Use LLVM.")]
    assert parsed.flag_names() == ("--use-llvm", "--no-use-llvm")
