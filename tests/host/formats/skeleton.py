"""Make a copy of the fake kernel to which the shipped series apply.

    skeleton.py CHECKOUT TARBALL OUTPUT

Each file that the series change is taken from the real tarball of 6.12, with every line left empty
that no patch quotes. The patches are those of CHECKOUT and of the editions in source/released/.
"""

import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

checkout, tarball, output = map(Path, sys.argv[1:])
patches = [path.read_text() for path in checkout.glob("patches/*/6.12/*.patch")]
for path in Path(__file__).parents[3].glob("patchbed/source/released/*.tar.xz"):
    with tarfile.open(path) as archive:
        members = (member for member in archive if re.search(r"/6\.12/.*\.patch", member.name))
        patches += [archive.extractfile(member).read().decode() for member in members]

text = "".join(patches)
quoted = set(re.findall(r"(?m)^[ -](.*)", text))
created = set(re.findall(r"(?m)^--- /dev/null\n\+\+\+ b/(.*)", text))
names = set(re.findall(r"(?m)^--- a/(.*)", text)) - created

shutil.copytree(checkout / "tests/host/fake-linux", output)
members = [f"linux-source-6.12/{name}" for name in names]
subprocess.run(["tar", "-xf", tarball, "--strip-components=1", "-C", output, *members], check=True)
for name in names:
    lines = (output / name).read_text().split("\n")
    (output / name).write_text("\n".join(line if line in quoted else "" for line in lines))
