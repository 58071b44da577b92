"""The existing selftests nearest to a series' code, by their names and by MAINTAINERS."""

from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from patchbed.reviews import maintainers
from patchbed.reviews.testing.touched import EMPTY_WORDS, Touched, read, words
from patchbed.suites.selftests.builder import SELFTESTS
from patchbed.suites.selftests.collection import BPF, collection_of
from patchbed.suites.selftests.needs import FOLDER

MOST_COLLECTIONS = 2  # Each may bring options of its own, and a long build.
MOST_TESTS = 10  # of each


def find(touched: Touched) -> dict[str, list[str]]:
    """Return names by collection, the nearest first. Some may turn out to be no tests."""
    found: dict[str, list[str]] = {}
    entries = read(touched.final, "MAINTAINERS")
    for file in touched.subjects:
        for name, listed in _collections(touched, file, entries):
            if tests := _tests(touched, file, name, listed):
                found[name] = list(dict.fromkeys([*found.get(name, ()), *tests]))[:MOST_TESTS]
                break
    return dict(list(found.items())[:MOST_COLLECTIONS])


def _collections(touched: Touched, file: str, entries: str) -> Iterator[tuple[str, list[str]]]:
    """Yield the likeliest first, each with the patterns that MAINTAINERS has for its tests."""
    path = PurePosixPath(file)

    def named(*names: str) -> Iterator[tuple[str, list[str]]]:
        for name in names:
            inside = f"{SELFTESTS}/{name}/Makefile"
            if name not in EMPTY_WORDS and collection_of(touched.final, inside) == name:
                yield name, []

    yield from named(path.stem)
    for patterns in maintainers.kin(entries, file):
        ours = [pattern for pattern in patterns if pattern.startswith(f"{SELFTESTS}/")]
        names = (collection_of(touched.final, f"{pattern.rstrip('/')}/any") for pattern in ours)
        for name in filter(None, dict.fromkeys(names)):
            whole = f"{SELFTESTS}/{name}"
            yield name, [pattern for pattern in ours if pattern.rstrip("/*") != whole]
    yield from named(*sorted(words(file)), *reversed(path.parent.parts))


def _tests(touched: Touched, file: str, collection: str, listed: Sequence[str]) -> list[str]:
    """Return those that have something to do with the file. In a small collection, all do."""
    tree = touched.final
    folder = f"{FOLDER}/prog_tests" if collection == BPF else f"{SELFTESTS}/{collection}"
    if not tree.repo.entries(tree.id, [folder]):
        return []
    files = tree.repo.list_files(f"{tree.id}:{folder}", recursive=False)
    programs = [name for name in files if name.endswith((".c", ".sh", ".py"))]
    subject = words(file) - words(collection)
    details = {word for name in touched.functions(file) for word in words(name) if word[3:]}

    def nearness(name: str) -> tuple[int, bool, int]:
        is_listed = any(maintainers.covers(pattern, f"{folder}/{name}") for pattern in listed)
        return len(words(name) & subject), is_listed, len(words(name) & details)

    every = len(programs) <= MOST_TESTS or collection == PurePosixPath(file).stem
    near = [name for name in programs if every or any(nearness(name)[:2])]
    near.sort(key=lambda name: (nearness(name), -len(name)), reverse=True)
    return [name.removesuffix(".c") for name in near]
