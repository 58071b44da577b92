import re
from pathlib import Path

import pytest

PATCHES = Path(__file__).parents[2] / "patches"
SHIPPED = [
    (PATCHES / name / base, designer)
    for name, designer in [
        ("read-sample", "Namhyung Kim"),
        ("output-data", "He Kuang"),
        ("output-sample", "He Kuang"),
    ]
    for base in ("7.3", "6.12", "6.1")
]


def changes(patch, file):
    section = re.search(rf"^\+\+\+ b/{file}\n(.*?)(?=^diff |\Z)", patch, re.MULTILINE | re.DOTALL)
    return re.findall(r"^[+-].*", section[1], re.MULTILINE) if section else []


@pytest.mark.parametrize(
    ("folder", "designer"), SHIPPED, ids=[f"{f.parent.name}-{f.name}" for f, _ in SHIPPED]
)
def test_credited_unsigned_documented_and_mirrored(folder, designer):
    cover, *patches = (path.read_text() for path in sorted(folder.glob("*.patch")))

    assert designer in cover
    assert not any("Signed-off-by" in text for text in (cover, *patches))
    uapi = [changes(patch, "include/uapi/linux/bpf.h") for patch in patches]
    assert uapi == [changes(patch, "tools/include/uapi/linux/bpf.h") for patch in patches]
    assert any("+ *\tDescription" in lines for lines in uapi)
