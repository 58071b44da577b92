"""What to take from the base, for a kernel with a series' code and the base's KUnit tests."""

import re
from pathlib import PurePosixPath

from patchbed.source.repo import Repo

TEST_NAME = re.compile(r"(?:^|[/_-])(?:tests?|kunit)[/_.-]")
TEST_CODE = re.compile(r"KUNIT_CASE|kunit_test_\w*suite")
BUILD_FILE = re.compile(r"(?:^|/)(?:Makefile|Kbuild|Kconfig[^/]*)$")
TEST_RULE = re.compile(r"KUNIT|TEST|(?:test|kunit)[\w-]*\.o\b")
FRAMEWORK = "include/kunit/", "lib/kunit/"


def paths(repo: Repo, old: str, new: str) -> list[str]:
    """Return the changed tests, the code that only they use, and each rule that drops one."""

    def is_for_tests(path: str) -> bool:
        if not (path.endswith((".c", ".h")) and (text := repo.read(old, path))):
            return False
        if path.startswith(FRAMEWORK):
            return True
        if re.search("test|kunit", path) and TEST_CODE.search(text):
            return True
        if path.endswith(".c"):
            return bool(TEST_NAME.search(path) and "<kunit/test.h>" in text)
        header = PurePosixPath(path)
        include = rf'#[ \t]*include[ \t]*"([^"]*/)?{header.name}"'
        users = repo.files_with(old, include, f"{header.parent}/**/*.[ch]")
        return bool(users) and all(TEST_NAME.search(user) for user in users)

    def drops_a_test(path: str) -> bool:
        before, after = ({*repo.read(tree, path).split()} for tree in (old, new))
        return any(TEST_RULE.search(word) for word in before - after)

    changed = [path for path in repo.changed_files(old, new) if not path.startswith("tools/")]
    rules = filter(BUILD_FILE.search, changed)
    return [*filter(is_for_tests, changed), *filter(drops_a_test, rules)]
