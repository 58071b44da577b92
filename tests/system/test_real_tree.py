import subprocess

from patchbed.kbuild import request
from patchbed.progress import SILENT
from patchbed.settings import BuildSettings
from patchbed.workspace import Workspace


def test_checkpatch_finds_no_error(user):
    tree = request.base_tree(Workspace(user.root), BuildSettings(), SILENT)
    patches = sorted(user.root.glob("patches/*/6.*/000[1-9]-*.patch"))

    command = ["perl", "scripts/checkpatch.pl", "--strict", "--no-signoff", "--terse", *patches]
    result = subprocess.run(command, cwd=tree.repo.checkout, capture_output=True, text=True)

    assert " ERROR: " not in result.stdout
    assert "total: 0 errors" in result.stdout, result.stderr


def test_an_option_that_kconfig_drops_is_explained(user):
    flags = "--config=CONFIG_EXT4_FS_SECURITY=y", "--config=CONFIG_EXT4_FS=n"

    stderr = user.invoke("build", *flags, status=2).stderr

    assert "it depends on EXT4_FS [=n]" in stderr
    assert user.status()["kernel"] is None
    assert "the last build failed" in user.invoke("run", "true", status=2).stderr
    user.invoke("build")
