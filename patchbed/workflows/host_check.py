"""Which of the tools that patchbed needs this host has, and installing the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from patchbed import arch, doctor, packages
from patchbed.doctor import Need
from patchbed.kbuild import selection
from patchbed.kbuild.kernel import Build
from patchbed.kbuild.request import bases
from patchbed.kbuild.tree_tools import Demands, Tool
from patchbed.progress import Progress
from patchbed.settings import BuildSettings
from patchbed.toolchain import Toolchain
from patchbed.trust import Sandboxing, Trust
from patchbed.workspace import Workspace


@dataclass(frozen=True)
class HostCheck:
    """The needs are worked out anew for each question, since they follow the installed LLVM."""

    workspace: Workspace
    settings: BuildSettings
    dev: bool  # whether to include what only patchbed's own tests need
    everything: bool = False  # whether to include what tasks otherwise fetch when they need it

    def essential(self) -> list[Need]:
        """What it takes to build and boot with these settings."""
        target = arch.find(self.settings.arch)
        return doctor.to_build(Toolchain(target, self.settings.llvm)) + doctor.to_boot(target)

    def needs(self) -> list[Need]:
        """The essential ones come first, so that they win a conflict between packages."""
        optional = doctor.for_every_day("" if self.settings.source else self.settings.base)
        if self.everything or self.dev:
            optional = doctor.for_everything(bases(self.workspace))
        for_tests = [doctor.BROWSER, doctor.DISTCC, doctor.SEND_EMAIL] if self.dev else []
        for_tests += [doctor.MAIL_ADDRESS] if self.dev and doctor.family() == "debian" else []
        return list(dict.fromkeys([*self.essential(), *optional, *for_tests]))

    def missing(self) -> list[Need]:
        return [need for need in self.needs() if need.problem()]

    def unfit_for_tree(self) -> dict[str, str]:
        """The tools that will not do for the tree in use, each with the reason."""
        folder = Path(self.settings.source).expanduser()
        kernel = selection.last_built(self.workspace)
        if isinstance(kernel, Build) and kernel.tree.repo.git_dir.exists():
            demands, trust = Demands.of(kernel.tree), kernel.trust
        elif self.settings.source and folder.is_dir():
            demands = Demands.of_folder(folder)
            trust = Trust.of_source(Sandboxing.of(self.settings), str(folder))
        else:
            return {}
        problems = {
            "pahole": demands.pahole_problem(Tool("pahole")),
            "sparse": demands.sparse_problem(Tool("sparse"), trust),
        }
        return {name: problem for name, problem in problems.items() if problem}

    def install(self, progress: Progress) -> None:
        """Install what is missing, and fail if something essential is still missing then."""
        if doctor.family() == "debian" and (missing := self.missing()):
            packages.update(progress)
            packages.install([need.debian for need in missing], progress)
            # A newly installed clang needs the other tools of its own LLVM version.
            more = [need.debian for need in self.missing() if need not in missing]
            packages.install(more, progress)
        doctor.require(self.essential())


def advice(missing: Sequence[Need]) -> list[str]:
    """The command that installs what is missing, then the packages that it leaves out, and why."""
    names = [need.debian for need in missing] if doctor.family() == "debian" else []
    conflicts = {name: why for name, why in packages.obstacles(names).items() if why.is_conflict}
    notes = [why.note(name) for name, why in conflicts.items()]
    wanted = [need for need in missing if need.debian not in conflicts]
    return [doctor.advice(wanted), *notes] if wanted else notes
