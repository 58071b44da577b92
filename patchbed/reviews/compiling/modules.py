"""Which of a patch's objects are in modules."""

import re
from collections.abc import Mapping

from patchbed.kbuild.kbuild import Kbuild
from patchbed.reviews.compiling import users

NAME = re.compile(r" -DMODULE .*-DKBUILD_MODNAME='\"(\w+)")


def names(kbuild: Kbuild, objects: Mapping[str, str]) -> list[str]:
    """`objects` have just been compiled. Each comes with its source."""
    using = (user for source in objects.values() for user in users.of(kbuild, source))
    found = (NAME.search(user.command) for user in using if user.name in objects)
    return sorted({match[1] for match in found if match})
