"""Choosing a base's source: a local tarball, what the name meant before, kernel.org or Debian."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from patchbed.errors import BadInput, Error, HostError
from patchbed.progress import Progress
from patchbed.settings import BuildSettings
from patchbed.source import origin
from patchbed.source.bases import names, tarball
from patchbed.source.bases.archive import Answer, Offer
from patchbed.source.bases.names import Name
from patchbed.source.bases.pins import Pins
from patchbed.source.tree import Tree
from patchbed.trust import Sandboxing


class BaseNotFound(Error):
    """No source was found for a base."""

    def advising(self, advice: str) -> "BaseNotFound":
        return type(self)(f"{self}\n{advice}")


class UnknownBase(BaseNotFound, BadInput):
    """Every archive answered, and none has it."""


class UnreachableBase(BaseNotFound, HostError):
    """An archive that may have it could not be asked."""


@dataclass(frozen=True)
class Finder:
    settings: BuildSettings
    pins: Pins
    progress: Progress

    def tree(self) -> Tree:
        """The tree that the setting `base` names."""
        base, folder = self.settings.base, Path(self.settings.tarballs).expanduser()
        if (file := tarball.packaged(folder, base)).is_file() and not names.VERSION.fullmatch(base):
            return self._local(file, base)  # Under any name, such as linux-source-mine.tar.xz.
        name = names.parse(base)
        if found := tarball.local(name, folder):
            return self._local(found, str(name))
        return dataclasses.replace(self._remote(name), asked=str(name))

    def _local(self, file: Path, name: str) -> Tree:
        if self.settings.refresh:
            self.progress.say(
                f"nothing to refresh: {name} is {file}, and a local tarball comes first. "
                f"To pass it over, put {names.KERNEL_ORG}: or {names.DEBIAN}: before the name."
            )
        tree = origin.from_tarball(file, self.progress, Sandboxing.of(self.settings))
        if not Name(name).accepts(tree.version):
            self.progress.say(f"{file} is Linux {tree.version}")
        # Only where its version would lead to this file again can that stand for it.
        is_regular = name == tree.base and names.VERSION.fullmatch(tree.version)
        pinned = tarball.pin(tree, file, tree.version if is_regular else name)
        return dataclasses.replace(pinned, asked=name)

    def _remote(self, name: Name) -> Tree:
        if name.is_pinned:
            return self._pinned(name)
        # A local tarball had this version, and has since been upgraded.
        if not name.moves and (tree := self._unpacked(str(name))):
            return tree
        before = self.pins.get(name)
        if before and not self.settings.refresh:
            tree = self._remembered(name, before)
        else:
            tree = self._newest(name, before)
            self.pins.share(name, tree.pinned)
        self.pins.keep(name, tree.pinned)
        return tree

    def _remembered(self, name: Name, pin: Name) -> Tree:
        advice = ". To look for a newer one, add --refresh" if name.moves else ""
        self.progress.say(f"{name} is {pin}{advice}")
        try:
            return self._pinned(pin)
        except BaseNotFound as error:
            raise error.advising(f"To look for {name} anew, add --refresh.") from None

    def _newest(self, name: Name, before: Name | None) -> Tree:
        offer = self._offer(name)
        if before and names.order(offer.version) < names.order(before.version):
            raise HostError(
                f"{name} stays {before}, since the newest that was found is only {offer.pinned}. "
                f"To build that one: --base {offer.pinned}"
            )
        tree = self._at_hand(offer.pinned) or self._download(offer)
        if not before:
            self.progress.say(f"{name} is {offer.pinned}")
        elif str(before) == offer.pinned:
            self.progress.say(f"{name} is still {before}")
        else:
            self.progress.say(f"{name} was {before}, and is now {offer.pinned}")
        return tree

    def _pinned(self, name: Name) -> Tree:
        return self._at_hand(str(name)) or self._download(self._offer(name))

    def _offer(self, name: Name) -> Offer:
        """Ask kernel.org, and then Debian."""
        from patchbed.source.bases import debian, kernel_org  # urllib is slow to import.

        first = Answer() if name.archive == names.DEBIAN else kernel_org.ask(name, self.settings)
        if first.offer:
            return first.offer
        if name.archive == names.KERNEL_ORG:
            raise self._not_found(name, first)
        if first.trouble:
            self.progress.say(first.trouble)
        second = debian.ask(name, self.settings, self.progress)
        if not second.offer:
            raise self._not_found(name, first, second)
        if second.trouble:
            self.progress.say(f"a part of Debian's archive was not read. {second.trouble}")
        if not name.archive:
            taken = f"taking Linux {second.offer.version} with Debian's patches"
            behind = f". It is Debian's newest, and {name} may be further on" if name.moves else ""
            self.progress.say(taken + behind)
        return second.offer

    def _not_found(self, name: Name, *answers: Answer) -> BaseNotFound:
        versions = sorted({one for answer in answers for one in answer.others}, key=names.order)
        newest = {names.branch(version): version for version in versions}
        branch = names.branch(name.wanted)
        nearest = [newest[branch]] if branch in newest else list(newest.values())[-6:]
        lines = [f"There is {', '.join(nearest)}."] if nearest else []
        lines.append(f"You can put a tarball in {self.settings.tarballs}, or use --source.")
        if troubles := [answer.trouble for answer in answers if answer.trouble]:
            return UnreachableBase("\n".join([f"found no source of {name}", *troubles, *lines]))
        return UnknownBase(" ".join([f"unknown base '{name}': no archive has it.", *lines]))

    def _at_hand(self, pinned: str) -> Tree | None:
        if tree := self._unpacked(pinned):
            return tree
        file = tarball.downloaded(pinned)
        return self._unpack(file, pinned) if file else None

    def _download(self, offer: Offer) -> Tree:
        return self._unpack(tarball.download(offer, self.progress), offer.pinned)

    def _unpack(self, file: Path, pinned: str) -> Tree:
        tree = origin.from_tarball(file, self.progress, Sandboxing.of(self.settings))
        return tarball.pin(tree, file, pinned)

    def _unpacked(self, pinned: str) -> Tree | None:
        return tarball.unpacked(pinned, Sandboxing.of(self.settings))
