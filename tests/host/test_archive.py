import io

import pytest

from patchbed.errors import BadInput
from patchbed.guest import archive


@pytest.mark.parametrize("name", ["../escaped", "/tmp/escaped", "wanted/../../escaped", "tasks.py"])
def test_the_guest_can_send_only_what_was_asked_for(tmp_path, name):
    (tmp_path / "into").mkdir()

    with pytest.raises(BadInput, match="the guest sent"):
        archive.unpack(io.BytesIO(archive.pack({name: b"x"})), "wanted", tmp_path / "into")

    assert list(tmp_path.rglob("*")) == [tmp_path / "into"]


def test_a_link_on_the_host_is_not_followed_out(tmp_path):
    (tmp_path / "into").mkdir()
    (tmp_path / "into/wanted").symlink_to(tmp_path / "outside")

    with pytest.raises(BadInput, match="leads out"):
        archive.unpack(io.BytesIO(archive.pack({"wanted": b"x"})), "wanted", tmp_path / "into")

    assert not (tmp_path / "outside").exists()
