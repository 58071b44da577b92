"""Making a diff for `patch -p0` fit `git apply`, which strips one folder from each path."""

import re

# A diff does not say how many folders to strip. A path that starts with one of these needs none.
TOP_FOLDERS = (
    "Documentation|LICENSES|arch|block|certs|crypto|drivers|fs|include|init|io_uring|ipc|kernel"
    "|lib|mm|net|rust|samples|scripts|security|sound|tools|usr|virt"
)
FROM_THE_TOP = re.compile(rf'"?(?:\./)?(?:(?:{TOP_FOLDERS})/.*|[^/]+)|/dev/null'.encode())
FILE_NAMES = re.compile(rb"^--- ([^\t\n]+)(.*)\n\+\+\+ ([^\t\n]+)(?=.*\n@@ )", re.MULTILINE)
GIT_HEADER = re.compile(rb'^diff --git ("[^"\n]+"|\S+) (\S+|"[^"\n]+")$', re.MULTILINE)


def add_if_missing(diff: bytes) -> bytes:
    """Put a/ and b/ before the paths, if all of them start at the top of the kernel tree."""
    paths = [path for old, _, new in FILE_NAMES.findall(diff) for path in (old, new)]
    paths += [path for pair in GIT_HEADER.findall(diff) for path in pair]
    if not all(map(FROM_THE_TOP.fullmatch, paths)):
        return diff
    diff = GIT_HEADER.sub(
        lambda m: b"diff --git %s %s" % (_prefixed(b"a/", m[1]), _prefixed(b"b/", m[2])), diff
    )
    return FILE_NAMES.sub(
        lambda m: b"--- %s%s\n+++ %s" % (_prefixed(b"a/", m[1]), m[2], _prefixed(b"b/", m[3])), diff
    )


def _prefixed(prefix: bytes, path: bytes) -> bytes:
    return path if path == b"/dev/null" else re.sub(rb'^("?)(?:\./)?', rb"\1" + prefix, path)
