"""Giving the paths of a diff the prefixes a/ and b/, whichever it was made with.

`git apply` strips one directory from each path. Without this, it would put a new file of
`git format-patch --no-prefix` in the wrong directory, and report no error.
"""

import itertools
import re

from patchbed.errors import BadInput

# A plain diff does not say what to strip. A path that starts with one of these needs nothing.
TOP_DIRECTORIES = (
    b"Documentation|LICENSES|arch|block|certs|crypto|drivers|fs|include|init|io_uring|ipc|kernel"
    b"|lib|mm|net|rust|samples|scripts|security|sound|tools|usr|virt"
)
# A tree may itself be in a directory named kernel.
FROM_THE_TOP = re.compile(rb"(?!kernel/(?:%s)/)(?:%s)/.*|[^/]+" % ((TOP_DIRECTORIES,) * 2))
SHARED_PREFIX = re.compile(rb"\A(?:a|b|linux[^/]*)/")

FILE_HEADER = re.compile(
    rb"^diff --git (?P<names>.+)\n"
    rb"(?:(?:old|new|deleted|similarity|dissimilarity|index|rename|copy) .*\n)*"
    rb"(?:--- .*\n\+\+\+ .*\n)?"
    rb"|^--- (?P<old>[^\t\n]+).*\n\+\+\+ (?P<new>[^\t\n]+).*\n(?=@@ )",
    re.MULTILINE,
)
USUAL_NAMES = re.compile(rb'"?a/.* "?b/.*')
MOVED = re.compile(rb"^(?:rename|copy) from (.+)\n(?:rename|copy) to (.+)", re.MULTILINE)
NAMED_LINE = re.compile(rb"^(---|\+\+\+|(?:rename|copy) (?:from|to)) ([^\t\n]+)", re.MULTILINE)
# A path that git's diffstat or summary gives in full. It has no prefix there.
LISTED = re.compile(rb"^ (?:(?!\.\.\./)(\S+) +\| |(?:create|delete) mode \d+ (\S+)$)", re.MULTILINE)
NO_FILE = b"/dev/null"

Pair = tuple[bytes, bytes]  # for the old file and the new one


def standardize(diff: bytes, strip: int | None, *, origin: object) -> bytes:
    """Return the diff with a/ and b/. `strip` is the N of `patch -pN`, or None to work it out."""
    headers = list(FILE_HEADER.finditer(diff))
    plain = [(_bare(one["old"]), _bare(one["new"])) for one in headers if not one["names"]]
    plain_strip = _plain_strip_level(plain) if strip is None else strip
    stated = _stated_prefixes(diff, headers)

    def rewrite(header: re.Match[bytes]) -> bytes:
        level = strip if header["names"] else plain_strip
        if level == 1 or (level is None and USUAL_NAMES.fullmatch(header["names"])):
            return header[0]
        old, new = _names(header)
        if level is None:
            paths = _git_paths(header, stated)
        else:
            paths = _stripped(old, level, origin), _stripped(new, level, origin)
        return _with_paths(header, paths) if all(paths) else header[0]

    return FILE_HEADER.sub(rewrite, diff)


def _plain_strip_level(files: list[Pair]) -> int:
    """Return 0 if the diffs that git did not make start at the top of the tree, and otherwise 1."""
    paths = [[name.removeprefix(b"./") for name in pair if name != NO_FILE] for pair in files]
    two_trees = any(len({path.rpartition(b"/")[0] for path in pair}) > 1 for pair in paths)
    from_the_top = any(pair and all(map(FROM_THE_TOP.fullmatch, pair)) for pair in paths)
    return 0 if from_the_top and not two_trees else 1


def _stated_prefixes(diff: bytes, headers: list[re.Match[bytes]]) -> Pair | None:
    """Return the prefixes that the diffstat reveals, if there is one."""
    if not (headers and (listed := LISTED.search(diff, 0, headers[0].start()))):
        return None
    path, pairs = listed[1] or listed[2], (_names(one) for one in headers if one["names"])
    found = [
        (old.removesuffix(path), new.removesuffix(path))
        for old, new in pairs
        if old.endswith(path) and new.endswith(path)
    ]
    # `Makefile` is also the end of `kernel/Makefile`, so the shortest are right.
    return min(found, key=lambda pair: len(pair[0]), default=None)


def _git_paths(header: re.Match[bytes], stated: Pair | None) -> Pair:
    """Return the paths in a header of git's. They are empty if its names have nothing in common."""
    if moved := MOVED.search(header[0]):
        return _bare(moved[1]), _bare(moved[2])
    old, new = _names(header)
    if stated and old.startswith(stated[0]):
        path = old.removeprefix(stated[0])
        if new == stated[1] + path:
            return path, path
    ends = zip(reversed(old.split(b"/")), reversed(new.split(b"/")), strict=False)
    shared = [part for part, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], ends)]
    path = SHARED_PREFIX.sub(b"", b"/".join(reversed(shared)).removeprefix(b"./"))
    return path, path


def _names(header: re.Match[bytes]) -> Pair:
    """Return the two names in a header, with their prefixes. A name may have spaces."""
    if not header["names"]:
        return _bare(header["old"]), _bare(header["new"])
    words, moved = header["names"].split(b" "), MOVED.search(header[0])
    count = moved[1].count(b" ") + 1 if moved else len(words) // 2
    return _bare(b" ".join(words[:count])), _bare(b" ".join(words[count:]))


def _stripped(name: bytes, level: int, origin: object) -> bytes:
    if name == NO_FILE:
        return name
    if not (parts := re.split(rb"/+", name)[level:]):
        path = name.decode(errors="replace")
        raise BadInput(f"{origin} is listed with -p{level}, which leaves nothing of {path!r}")
    return b"/".join(parts).removeprefix(b"./")


def _with_paths(header: re.Match[bytes], paths: Pair) -> bytes:
    old, new = paths
    names = {b"---": b"a/" + old, b"+++": b"b/" + new, b"from": old, b"to": new}

    def rename(line: re.Match[bytes]) -> bytes:
        if line[2].startswith(NO_FILE):
            return line[0]
        return line[1] + b" " + _quoted(names[line[1].split()[-1]])

    text = NAMED_LINE.sub(rename, header[0])
    if not header["names"]:
        return text
    first_line = b"diff --git %s %s\n" % (_quoted(names[b"---"]), _quoted(names[b"+++"]))
    return first_line + text.partition(b"\n")[2]


def _bare(name: bytes) -> bytes:
    """Remove git's quotes from a name. The escapes within them stay."""
    return name[1:-1] if name.startswith(b'"') else name


def _quoted(name: bytes) -> bytes:
    return b'"%s"' % name if b"\\" in name else name
