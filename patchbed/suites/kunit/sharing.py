"""Sharing KUnit's suites among guests. Each kernel takes just one glob for them."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase


def globs(chosen: Collection[str], cases: Sequence[str], guests: int) -> list[str]:
    """Globs such as list[_a]*, with about as many cases each. Empty if no such globs will do.

    `cases` has the name of the suite of each case that the kernel has.
    """
    prefix = os.path.commonprefix(list(chosen))  # noqa: RUF071 (These are no paths.)
    letters = Counter(name[len(prefix) :][:1] for name in cases if name in chosen)
    shares = [Counter[str]() for _ in range(min(guests, len(letters)))]
    for letter, count in letters.most_common():
        min(shares, key=Counter.total)[letter] = count
    found = [f"{prefix}[{''.join(sorted(share))}]*" for share in shares]
    if len(found) > 1 and not prefix and {*cases} <= {*chosen}:  # Also any that went unlisted.
        found[-1] = f"[!{''.join(sorted(letters.keys() - shares[-1].keys()))}]*"
    matched = {name for name in cases for glob in found if fnmatchcase(name, glob)}
    plain = re.fullmatch(r"[\w-]+", prefix + "".join(letters))
    exact = plain and "-" not in letters and matched == {*chosen}
    return found if exact and len(found) > 1 else []
