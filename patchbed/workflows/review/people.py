"""Who a mailed patch went to, and who has signed it off."""

import os
from collections.abc import Iterable
from email.utils import parseaddr

from patchbed import sandbox
from patchbed.errors import Error
from patchbed.source import commits
from patchbed.source.envelope import SIGN_OFF, Envelope, Person
from patchbed.source.tree import Tree
from patchbed.suites.selftests import treefiles
from patchbed.workflows.review.model import Check, Culprit, Finding, Status, counted
from patchbed.workflows.review.step import Step

CC, SIGNED = "Cc", "sign-off"
SCRIPT = "scripts/get_maintainer.pl"
READS = SCRIPT, "MAINTAINERS", ".mailmap", ".get_maintainer.ignore"
ONLY_MAINTAINERS = "--no-git-fallback", "--no-fixes", "--no-l", "--no-r", "--no-rolestats"


def check(step: Step, envelope: Envelope | None, *, base: Tree) -> list[Check]:
    """There is no check for a patch that was never sent to anybody."""
    if not (envelope and envelope.recipients):
        return []
    author = Person(*step.review.author.removesuffix(">").rsplit(" <", 1))
    signed = sign_offs(step.review.message, author, envelope.sender)
    if not base.repo.entries(base.id, [SCRIPT]):
        return [signed]
    return [signed, _cc(step, [author, envelope.sender, *envelope.recipients], base)]


def sign_offs(message: str, author: Person, sender: Person) -> Check:
    """The author's must be there, and the sender's must be the last."""
    chain = [Person(*signer) for signer in SIGN_OFF.findall(message)]
    roles = {"author": author} | ({} if _among(sender, [author]) else {"sender": sender})
    if missing := [role for role, person in roles.items() if not _among(person, chain)]:
        findings = tuple(
            Finding(f"the {role}, {roles[role]}, has not signed it") for role in missing
        )
        return Check(SIGNED, Status.FAILED, "the chain is broken", findings, Culprit.SERIES)
    if not _among(sender, chain[-1:]):
        return Check(SIGNED, Status.WARNED, f"{sender} sent it, but {chain[-1]} signed last")
    return Check(SIGNED, Status.PASSED, "the chain ends with the sender")


def _cc(step: Step, reached: list[Person], base: Tree) -> Check:
    command = ["perl", SCRIPT, "--no-tree", *ONLY_MAINTAINERS]
    mail = os.fsencode(commits.as_mail(base.repo, step.commit))
    try:
        folder = treefiles.export(base, READS)
        printed = sandbox.run_script(command, cwd=folder, trust=step.after.trust, stdin=mail)
    except Error as error:
        return Check(CC, Status.NOT_RUN, f"{SCRIPT} failed", (Finding(str(error)),), Culprit.HOST)
    maintainers = (Person(*parseaddr(line)) for line in printed.splitlines() if "@" in line)
    if absent := tuple(Finding(str(one)) for one in maintainers if not _among(one, reached)):
        return Check(
            CC, Status.WARNED, f"it leaves out {counted(len(absent), 'maintainer')}", absent
        )
    return Check(CC, Status.PASSED, "it went to every maintainer")


def _among(person: Person, people: Iterable[Person]) -> bool:
    """By name too, since many have more than one address."""
    name, address = (part.strip('"').casefold() for part in person)
    return any(
        address == one.address.casefold() or (name and name == one.name.strip('"').casefold())
        for one in people
    )
