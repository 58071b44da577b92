"""Whether the author of a mailed patch has signed it off, and its sender has signed last."""

from patchbed.reviews.check import Check
from patchbed.reviews.context import Context
from patchbed.reviews.patches import Patch
from patchbed.reviews.people import among, author_of
from patchbed.reviews.plan import Plan
from patchbed.reviews.results import Finding, Result
from patchbed.source.envelope import SIGN_OFF, Person


class SignOff(Check[Patch]):
    name = "sign-off"
    rank = 2
    needs_tree = False

    def command(self, patch: Patch, result: Result) -> list[str]:
        return ["git", "show", "--no-patch", "--format=full"]

    def why(self, patch: Patch, plan: Plan) -> str | None:
        return "it was sent by mail" if patch.envelope and patch.envelope.recipients else None

    def run(self, patch: Patch, context: Context) -> Result:
        assert patch.envelope
        author, sender = author_of(patch), patch.envelope.sender
        chain = [Person(*signer) for signer in SIGN_OFF.findall(patch.message)]
        roles = {"author": author} | ({} if among(sender, [author]) else {"sender": sender})
        if missing := [role for role, person in roles.items() if not among(person, chain)]:
            findings = (
                Finding(f"the {role}, {roles[role]}, has not signed it") for role in missing
            )
            return Result.failed("it lacks a Signed-off-by", findings)
        if not among(sender, chain[-1:]):
            return Result.warned(f"{sender} sent it, but {chain[-1]} signed last")
        return Result.passed("the chain ends with the sender")


CHECK = SignOff()
