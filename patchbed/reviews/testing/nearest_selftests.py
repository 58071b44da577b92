"""The existing selftests that are likeliest to run a series' code.

A test scores for each term of the change's topic that it has, and more for a rare one. Its name
counts apart from its code. Its collection must be near the file, unless it asks for the very
system call, option or file that leads to the change. BPF's must always be, as they take minutes to
build.
"""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from patchbed.kconfig.conditionals import without_comments
from patchbed.reviews import maintainers
from patchbed.reviews.testing import hardware, ran, reach, topic
from patchbed.reviews.testing.reach import Reach
from patchbed.reviews.testing.topic import Topic
from patchbed.reviews.testing.touched import EMPTY_WORDS, Touched, read
from patchbed.source.tree import Tree
from patchbed.suites.selftests import catalog, options
from patchbed.suites.selftests.builder import SELFTESTS
from patchbed.suites.selftests.catalog import Entry
from patchbed.suites.selftests.collection import BPF

MOST_COLLECTIONS = 2  # for one patch. Each costs a build and a boot.
MOST_TESTS = 3  # for each file
SMALL = 10  # tests. All of so small a collection are about its one subject.
MOST_TERMS = 120  # Each is searched for in every test.
RARE = 15  # tests that may have an entry, for it to tell that they get to the change
LEAST_SCORE = 0.25
RUNNER_UP = 0.7  # of the best test's score
HOME, NEIGHBOUR, FAR = 1.0, 0.7, 0.6  # how near a collection is to a file
BENCHMARK = re.compile("bench|perf_test|stress")  # Under emulation, its times mean nothing.
SEEN_IN_FILE = 0.2  # for a test that an earlier review saw run some of the file
MOST_SEEN = 2  # of the tests that were seen to run a changed function. They go first.


@dataclass(frozen=True, eq=False)
class Candidate:
    test: Entry
    score: float
    is_given: bool  # It is in a small collection that is all about the file.
    is_seen: bool  # It has run one of the changed functions.


def find(touched: Touched) -> dict[str, list[str]]:
    """Return names by collection, the likeliest first. Some may turn out to be no tests."""
    changes = [one for one in reach.of(touched) if not hardware.is_for_no_guest(one.file)]
    if not (changes and (tests := catalog.of(touched.base))):
        return {}
    ranking = Ranking(touched.base, tests)
    lists = sorted(filter(None, map(ranking.best_for, changes)), key=lambda one: -one[0].score)
    found: dict[str, dict[str, None]] = {}
    for one in filter(None, itertools.chain(*itertools.zip_longest(*lists))):
        found.setdefault(one.test.collection, {})[one.test.name] = None
    taken = touched.affordable(found, (one[0].test.collection for one in lists), MOST_COLLECTIONS)
    return {name: list(found[name])[:SMALL] for name in taken}


@dataclass
class Ranking:
    tree: Tree
    tests: Sequence[Entry]

    def best_for(self, change: Reach) -> list[Candidate]:
        if not (ranked := self.ranked(change)):
            return []
        best, chosen = ranked[0], list[Candidate]()
        for one in ranked:
            is_good = one.score >= max(LEAST_SCORE, RUNNER_UP * best.score)
            is_wrapper = any(other.test.files[0] in one.test.files[1:] for other in chosen)
            is_dear = one.test.collection == BPF != best.test.collection
            if is_good and not (is_wrapper or is_dear) and len(chosen) < MOST_TESTS:
                chosen.append(one)
        home = (one for one in ranked if one.test.collection == best.test.collection)
        seen = [one for one in ranked if one.is_seen][:MOST_SEEN]
        every = (*seen, *chosen, *(one for one in home if one.is_given))
        return list(dict.fromkeys(every))

    def ranked(self, change: Reach) -> list[Candidate]:
        """Return all the tests that may get to a change, the likeliest first."""
        about = topic.of(change)
        for entry in _new_entries(about, change, read(self.tree, change.file)):
            del about.entries[entry]
        nearness, listed = self._collections(change.file, about)
        scores, reaching = self._by_code(about)
        seen = ran.recall(self.tree).get(change.file, {})
        changed = {definition.name for definition in change.lines}
        can_run = functools.cache(lambda collection: self._can_run(change.file, collection))
        found = []
        for number, test in enumerate(self.tests):
            functions = seen.get(f"{test.collection}:{test.name}", ())
            near = nearness.get(test.collection, 0)
            if any(maintainers.covers(pattern, test.files[0]) for pattern in listed):
                near = max(near, FAR if test.collection == BPF else HOME)
            elif functions or (number in reaching and test.collection != BPF):
                near = max(near, FAR)
            if near and not BENCHMARK.search(test.name) and can_run(test.collection):
                is_given = near == HOME and self._sizes[test.collection] <= SMALL
                score = near * (scores[number] + _by_name(test, about) / 2) + is_given * LEAST_SCORE
                score += SEEN_IN_FILE if functions else 0
                found.append(Candidate(test, score, is_given, not changed.isdisjoint(functions)))
        return sorted(found, key=lambda one: (-one.score, len(one.test.name)))

    def _by_code(self, about: Topic) -> tuple[list[float], set[int]]:
        """Return each test's score, from 0 to 1, and the tests that have a rare entry."""
        weights = {f"_{word}_": weight / 5 for word, weight in about.words.items()}
        for term, weight in about.identifiers.items():
            pairs = map("_".join, itertools.pairwise(term.split("_")))
            weights |= {f"_{one}_": max(weight / 2, weights.get(f"_{one}_", 0)) for one in pairs}
        weights |= {f"_{term}_": n for term, n in about.identifiers.items() if "_" in term}
        entries = {f" _{term}_ ": 2 * weight for term, weight in about.entries.items()}
        weights |= entries

        sums, reaching = [0.0] * len(self.tests), set[int]()
        for term in sorted(weights, key=lambda one: (-weights[one], one))[:MOST_TERMS]:
            having = [number for number, test in enumerate(self.tests) if term in test.terms]
            for number in having:
                sums[number] += weights[term] * _rarity(len(having), len(self.tests))
            if term in entries and len(having) <= RARE and (weights[term] > 1 or "_" in term[2:-2]):
                reaching.update(having)
        # A long test has many a term by chance, and takes long.
        lengths = (max(1, len(test.terms) / 4000) ** 0.4 for test in self.tests)
        shares = (total / length for total, length in zip(sums, lengths, strict=True))
        return [share / (share + 1) for share in shares], reaching

    def _collections(self, file: str, about: Topic) -> tuple[dict[str, float], list[str]]:
        """Return how near each collection is to a file, and the tests that MAINTAINERS adds."""
        found, listed = self._by_their_names(PurePosixPath(file), about), list[str]()
        entries = maintainers.kin(self._maintainers, file)
        ours = ([one for one in entry if one.startswith(f"{SELFTESTS}/")] for entry in entries)
        for rank, patterns in enumerate(filter(None, ours)):
            for pattern in patterns:
                if (name := pattern.removeprefix(f"{SELFTESTS}/").rstrip("/*")) in self._sizes:
                    found[name] = max(found.get(name, 0), NEIGHBOUR if rank else HOME)
                elif not rank:
                    listed.append(pattern)
        return {name: near for name, near in found.items() if name != BPF or near == HOME}, listed

    def _by_their_names(self, file: PurePosixPath, about: Topic) -> dict[str, float]:
        """A collection may be named after the file, or after what calls its functions back."""
        registrars = list(dict.fromkeys(about.registrars))[:3]
        headers = (_declared_in(self.tree, name) for name in registrars)
        names = {_squashed(name) for name in (file.stem, file.parent.name, *headers)}
        entries = {one.partition("_")[0] for one, weight in about.entries.items() if weight >= 0.25}
        found = {}
        for collection in self._sizes:
            outer, _, name = collection.rpartition("/")
            words = {*re.split("[-_]", name)}
            if name in EMPTY_WORDS:
                continue
            is_named = _squashed(name) in names or (outer in names and self._sizes[outer] <= 1)
            is_registry = len(words) > 1 and any(words <= {*one.split("_")} for one in registrars)
            if is_named or is_registry:
                found[collection] = HOME
            elif name in (*file.parent.parts, *re.split("[-_]", file.stem), *entries):
                found[collection] = NEIGHBOUR
        return found

    def _can_run(self, file: str, collection: str) -> bool:
        """Some collections are for one architecture, or for a device that a guest lacks."""
        parts, folders = collection.split("/"), file.split("/")
        if parts[0] in self._architectures and parts[0] not in folders:
            return False
        if parts[0] == "drivers" and collection not in self._targets and parts[-1] not in folders:
            return False
        if not file.startswith(hardware.DRIVERS):
            return True
        return hardware.can_run(self.tree, file, options.listed(self.tree, collection))

    @functools.cached_property
    def _architectures(self) -> list[str]:
        return self.tree.repo.list_files(f"{self.tree.id}:arch", recursive=False)

    @functools.cached_property
    def _targets(self) -> list[str]:
        """The collections that are run by default."""
        return re.findall(r"(?m)^TARGETS \+?= (\S+)", read(self.tree, f"{SELFTESTS}/Makefile"))

    @functools.cached_property
    def _maintainers(self) -> str:
        return read(self.tree, "MAINTAINERS")

    @functools.cached_property
    def _sizes(self) -> Counter[str]:
        return Counter(test.collection for test in self.tests)


def _new_entries(about: Topic, change: Reach, old: str) -> list[str]:
    """No existing test asks for what a patch adds. One that has its name has it by chance."""
    changed = "\n".join(line for lines in change.lines.values() for line in lines)
    before, now = without_comments(old).lower(), changed.lower()
    patterns = {one: re.compile(rf"(?<![a-z0-9]){one}(?![a-z0-9])") for one in about.entries}
    return [one for one, word in patterns.items() if word.search(now) and not word.search(before)]


def _rarity(having: int, tests: int) -> float:
    """Return 1 for a term that one test has, and 0 for one that all have."""
    return (math.log(tests / having) / math.log(tests + 1)) ** 2


def _by_name(test: Entry, about: Topic) -> float:
    """Return the share of a test's name that the topic's words spell, as udp and gso do udpgso."""
    parts = re.split(r"[^a-z0-9]+", test.name.lower().partition(".")[0])
    name = "_".join(part for part in parts if part not in (*EMPTY_WORDS, "ksft"))
    weights = [0.0] * len(name)
    for word, weight in about.words.items():
        if word in name and (len(word) > 2 or word in parts):
            is_whole = word in parts or f"{word}s" in parts
            # A word of the collection's name tells none of its tests from another.
            share = weight * (1 if is_whole else 0.8) * (0.5 if word in test.collection else 1)
            for found in re.finditer(word, name):
                for at in range(*found.span()):
                    weights[at] = max(weights[at], share)
    return sum(weights) / max(1, len(name.replace("_", "")))


def _declared_in(tree: Tree, function: str) -> str:
    """Return the stem of the header that declares a function."""
    headers = tree.repo.files_with(
        tree.id, f"^[^[:space:]].*[ *]{function}[(]", "include/linux/*.h"
    )
    return PurePosixPath(headers[0]).stem if headers else ""


def _squashed(name: str) -> str:
    return re.sub("[-_]", "", name.lower())
