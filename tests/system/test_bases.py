"""The kernels that CI does not compile must at least take our series and our configs."""

import dataclasses

import pytest

from patchbed.kbuild import request
from patchbed.progress import SILENT
from patchbed.settings import BuildSettings
from patchbed.source.apply import apply
from patchbed.workspace import SHIPPED, Workspace

NEWEST = "debian:mainline"


@pytest.fixture(scope="module", params=["6.1", "6.12", NEWEST])
def base(request, tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("bases"))
    return workspace, BuildSettings(base=request.param, refresh=True)


@pytest.fixture(scope="module")
def patched(base):
    """The base, with our series if they have been ported to it."""
    workspace, wanted = base
    tree = request.base_tree(workspace, wanted, SILENT)
    ported = (SHIPPED / "patches/read-sample" / tree.base).exists()
    assert ported or wanted.base == NEWEST
    return apply(tree, request.stack_for(workspace, wanted) if ported else [], SILENT)


@pytest.mark.parametrize(
    ("name", "profile", "option"),
    [
        ("x86_64", "", "DEBUG_INFO_BTF"),
        ("arm64", "", "DEBUG_INFO_BTF"),
        ("x86_64", "debug", "KASAN"),
        pytest.param("riscv64", "", "DEBUG_INFO_BTF", marks=pytest.mark.long),
        pytest.param("x86_64", "selftests", "BPF_LSM", marks=pytest.mark.long),
        pytest.param("x86_64", "net", "NET_SCH_NETEM", marks=pytest.mark.long),
        pytest.param("x86_64", "mm", "ACPI_NUMA", marks=pytest.mark.long),
    ],
)
def test_it_applies_and_configures(base, patched, name, profile, option):
    workspace, wanted = base
    wanted = dataclasses.replace(wanted, arch=name, profile=profile)

    target = request.target_for(workspace, wanted, [])
    with request.builder_for(workspace, wanted, SILENT).configured(target, patched) as kbuild:
        granted = kbuild.config()

    # A shipped option that a tree drops is passed over, so look for those that no guest can spare.
    needed = option, "BPF_EVENTS", "OVERLAY_FS", "SQUASHFS_LZ4", "VIRTIO_BLK", "VIRTIO_NET"
    assert {name: granted.get(name) for name in needed} == dict.fromkeys(needed, "y")
    assert granted.get("PROC_SYSCTL", granted.get("SYSCTL")) == "y"


@pytest.mark.long
@pytest.mark.parametrize(
    ("config", "option", "value"),
    [
        ("x86_64_defconfig", "USB", "y"),
        ("kernel/configs/debug.config", "PROVE_LOCKING", "y"),
        ("tools/testing/selftests/net/config", "NET_SCH_NETEM", "my"),
        ("CONFIG_UNWINDER_ORC=y", "UNWINDER_ORC", "y"),
        ("CONFIG_EXT4_FS_SECURITY=y", "EXT4_FS", "y"),
        ("CONFIG_VIRTIO_BLK=m", "VIRTIO_BLK", "y"),
    ],
)
def test_real_configs(base, patched, config, option, value):
    workspace, wanted = base
    wanted = dataclasses.replace(wanted, arch="x86_64", config=[config])

    target = request.target_for(workspace, wanted, [])
    with request.builder_for(workspace, wanted, SILENT).configured(target, patched) as kbuild:
        granted = kbuild.config()

    assert granted.get(option, "n") in value
    assert (granted["SQUASHFS_LZ4"], granted["OVERLAY_FS"], granted["VIRTIO_PCI"]) == ("y",) * 3
