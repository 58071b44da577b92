"""invoke.yaml is read as its author meant, from every directory of the workspace."""

import dataclasses
import json
import os
import subprocess
import sys

import pytest
from invoke.config import Config
from test_checkout import answer, linux, put, set_answer  # noqa: F401 (linux is a fixture)

from patchbed import configured, settings, settings_file
from patchbed.errors import BadInput
from patchbed.workspace import Workspace


def check(folder, text, name="invoke.yaml"):
    put(folder / name, text)
    settings_file.check(folder)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("build:\n  llvm: true\nvm: {}\nbuild:\n  jobs: 1", "'build' is given on line 1 and again"),
        ("vm:\n  cpus: 4\n  'cpus': 2", "'cpus' is given on line 2 and again on line 3"),
        ("vm: {cpus: 4, cpus: 2}", "'cpus' is given on line 1"),
        ("run:\n  env:\n    A: x\n    A: y", "'A' is given on line 3"),
        ("mine:\n  - a: 1\n    a: 2", "'a' is given on line 2"),
        *((f"{name}:\n  llvm: true", "in 'build:'") for name in ("biuld", "Builds", "kernel")),
        *((f"{name}:\n  cpus: 4", "in 'vm:'") for name in ("mv", "vn", "vms", "guest", "QEMU")),
        ("bild:\n  confg: [a]", "unknown section 'bild'"),
        ("vm.cpus: 4", "belongs in the section 'vm:'"),
        ("build_jobs: 4", "belongs in the section 'build:'"),
        ("share-rw: [a]", "belongs in the section 'vm:'"),
        ("run:\n  echo: true\n  vm:\n    cpus: 4", "'vm:' is indented under 'run:'"),
        ("patchbed:\n  vm:\n    cpus: 4", "belong at the top"),
        ("on: 1", "Quote it"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(BadInput, match=f"invoke.yaml: .*{cause}"):
        check(tmp_path, text)


def test_the_other_files_of_invoke_are_checked_too(tmp_path):
    with pytest.raises(BadInput, match="'cpus' is given twice"):
        check(tmp_path, '{"vm": {"cpus": 4, "cpus": 2}}', "invoke.json")
    check(tmp_path, '{"vm": {"cpus": 4}}', "invoke.json")
    with pytest.raises(BadInput, match=r"invoke\.json: Invoke reads only invoke\.yaml"):
        check(tmp_path, "build:\n  jobs: 1")


def test_invokes_sections_anchors_and_the_users_own_keys_are_legal(box):
    box.write(
        "invoke.yaml",
        "run: {echo: true}\ntasks: {dedupe: false}\nsudo: {user: me}\ntimeouts: {command: 5}\n"
        "docs: {source: docs}\ndocker: {cpus: 2, network: true}\nbuilder: {image: debian}\n"
        "vms: [a, b]\nworkspace: mine\n"
        ".vm: &small {cpus: 2, memory: 256}\nvm:\n  <<: *small\n  cpus: 3\n",
    )

    assert box.invoke("status").status == 0
    assert not (box.root / "mine").exists()
    vm = configured.load_vm(Workspace(box.root))
    assert (vm.cpus, vm.memory) == (3, 256)


def test_a_variable_that_says_no_does_not_turn_a_setting_on(box, monkeypatch):
    monkeypatch.setenv("INVOKE_VM_NETWORK", "False")
    assert "Write INVOKE_VM_NETWORK=0" in box.refuses("status")

    monkeypatch.setenv("INVOKE_VM_NETWORK", "0")
    assert configured.load_vm(Workspace(box.root)).network is False


@pytest.mark.parametrize(
    ("program", "name"),
    [("invoke", "invoke.yaml"), ("patchbed", "invoke.yml"), ("invoke", "invoke.json")],
)
def test_the_file_is_utf8_in_every_locale(box, program, name):
    box.write(name, '\N{BYTE ORDER MARK}{"build": {"base": "Zoë"}}')
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONIOENCODING": "utf-8"}

    outcome = subprocess.run(
        [sys.executable, "-m", program, "build"], env=os.environ | ascii_locale, capture_output=True
    )

    assert (outcome.returncode, "unknown base 'Zoë'" in outcome.stderr.decode()) == (2, True)


def test_plain_pytest_gets_the_same_checks(box):
    box.write("invoke.yaml", "vm:\n  cpus: 4\nvm:\n  memory: 256\n")

    with pytest.raises(BadInput, match="'vm' is given on line 1"):
        configured.load_vm(Workspace(box.root))


@pytest.mark.parametrize(
    ("section", "key", "written", "meant"),
    [
        ("build", "source", "../linux", "TOP/../linux"),
        ("build", "source", "~/linux", "~/linux"),
        ("build", "source", "https://example.org/linux.git", "https://example.org/linux.git"),
        ("build", "source", "git@example.org:linux", "git@example.org:linux"),
        ("build", "source", "", ""),
        ("build", "tarballs", "tar balls", "TOP/tar balls"),
        ("build", "debian_keyring", "keys.gpg", "TOP/keys.gpg"),
        ("build", "config", ["tasks.py", "../gone"], ["TOP/tasks.py", "TOP/../gone"]),
        ("build", "config", ["debug.config", "/a.config"], ["debug.config", "/a.config"]),
        ("build", "config", ['CONFIG_CMDLINE="a/../b"'], ['CONFIG_CMDLINE="a/../b"']),
        ("vm", "share", [".", "/srv", 2024], ["TOP", "/srv", "TOP/2024"]),
        ("vm", "share_rw", "out", ["TOP/out"]),
        ("vm", "disk", ["1G", "a.img"], ["1G", "TOP/a.img"]),
        ("vm", "disk_rw", ["1G"], ["TOP/1G"]),
        ("vm", "programs", ["bin/a"], ["TOP/bin/a"]),
    ],
)
def test_a_path_starts_at_the_top(box, monkeypatch, section, key, written, meant):
    monkeypatch.chdir("patches")
    config = Config(defaults=settings.defaults(), overrides={section: {key: written}})

    values = dataclasses.asdict(getattr(configured, section)(config, Workspace(box.root)))

    assert json.dumps(values[key]) == json.dumps(meant).replace("TOP", str(box.root))


@pytest.mark.parametrize("program", ["invoke", "patchbed"])
def test_a_config_is_the_same_file_from_every_directory(box, monkeypatch, program):
    box.release_with({"kernel/configs/debug.config": "CONFIG_MODULES=y\n"})
    box.write("invoke.yaml", "build:\n  config: [mine.config, debug.config]\n")
    box.write("mine.config", 'CONFIG_CMDLINE="top"\n')
    box.write("notes/mine.config", 'CONFIG_CMDLINE="notes"\n')
    box.write("notes/debug.config", "CONFIG_MODULES=n\n")
    at_the_top = box.build()["kernel"]
    monkeypatch.chdir("notes")

    outcome = getattr(box, program)("build", "status", "--json")

    assert json.loads(outcome.out)["kernel"] == at_the_top
    assert {'CONFIG_CMDLINE="top"', "CONFIG_MODULES=y"} <= {*box.config()}
    flags = "--config", "none", "--config", "mine.config", "--config", ":/debug.config"
    assert {'CONFIG_CMDLINE="notes"', "CONFIG_MODULES=y"} <= {*box.config(*flags)}


def test_a_variable_starts_at_the_current_directory(box, monkeypatch):
    set_answer(box.linux, 7)
    monkeypatch.chdir("patches")
    monkeypatch.setenv("INVOKE_BUILD_SOURCE", "../../linux")

    assert box.answer() == 7


@pytest.mark.usefixtures("linux")
def test_in_a_checkout_a_path_starts_at_the_top_of_the_checkout(box, monkeypatch):
    put(box.linux / ".patchbed/invoke.yaml", "build:\n  source: .\nvm:\n  share: [tools]\n")
    set_answer(box.linux, 7)
    monkeypatch.chdir("kernel")

    assert answer(box) == 7
    assert configured.load_vm(Workspace(box.linux / ".patchbed")).share == [f"{box.linux}/tools"]
