"""Which of the user's files the build of a module sees. tests/system builds and loads them."""

import pytest

from patchbed.errors import BadInput
from patchbed.source import module_files
from patchbed.source.module_files import ModuleFiles


@pytest.fixture
def project(box):
    box.write("project/drv/Makefile", "ccflags-y += -I$(src)/../include\n")
    box.write("project/drv/probe.sh", "").chmod(0o755)
    box.write("project/include/a.h", '#include "../shared/b.h"\n')
    for name in ("drv/old.o", "drv/.hidden", "shared/b.h", "shared/c.h", "other/d.h", "linked/e.h"):
        box.write(f"project/{name}", "")
    (box.root / "project/drv/link").symlink_to("../linked")
    (box.root / "project/drv/loop").symlink_to(".")
    return box.root / "project"


def test_without_git_it_sees_its_directory_and_what_that_names(project):
    found = ModuleFiles.of(project / "drv")

    assert (found.root, found.folder) == (project, "drv")
    assert {name: is_executable for name, (_, is_executable) in found.files.items()} == {
        "drv/probe.sh": True,
        **dict.fromkeys(("drv/Makefile", "drv/link/e.h", "include/a.h", "shared/b.h"), False),
    }


def test_in_git_it_sees_the_work_tree_but_not_what_that_ignores(box, project):
    box.write("project/.gitignore", "c.h\n")
    box.git("init", "-q", cwd=project)

    names = ModuleFiles.of(project / "drv").files.keys()

    assert "other/d.h" in names and "shared/c.h" not in names


def test_a_large_work_tree_is_left_out_and_a_large_module_is_refused(box, project, monkeypatch):
    monkeypatch.setattr(module_files, "MAX_BYTES", 1000)
    box.git("init", "-q", cwd=project)
    box.write("project/other/big", bytes(2000))
    assert "other/d.h" not in ModuleFiles.of(project / "drv").files

    box.write("project/drv/big", bytes(2000))
    with pytest.raises(BadInput, match="too much for a module"):
        ModuleFiles.of(project / "drv")
