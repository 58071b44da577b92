"""Which of a patch's objects are in modules, and which could be."""

import functools
import re
from collections.abc import Iterable, Mapping

from patchbed.kbuild.kbuild import Kbuild
from patchbed.kconfig.makefiles import Makefiles
from patchbed.kconfig.parsing import Kconfig
from patchbed.reviews.compiling import users

NAME = re.compile(r" -DMODULE .*-DKBUILD_MODNAME='\"(\w+)")


def names(kbuild: Kbuild, objects: Mapping[str, str]) -> list[str]:
    """`objects` have just been compiled. Each comes with its source."""
    using = (user for source in objects.values() for user in users.of(kbuild, source))
    found = (NAME.search(user.command) for user in using if user.name in objects)
    return sorted({match[1] for match in found if match})


def options(kbuild: Kbuild, sources: Iterable[str]) -> list[str]:
    """For each source that is built in, the innermost tristate that its Makefiles ask for."""
    config, arch = kbuild.config(), kbuild.toolchain.arch
    kconfig = functools.cache(lambda: Kconfig(kbuild.source, arch))
    makefiles = Makefiles(
        kbuild.source, arch, {}, lambda name: config.get(name) in ("y", "m"), kbuild.trust
    )
    ways = (makefiles.options_for(source) or [] for source in sources)
    tristates = ([name for name in way if kconfig().is_tristate(name)] for way in ways)
    return sorted({name for way in tristates for name in way[-1:] if config[name] == "y"})
