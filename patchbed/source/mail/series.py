"""One complete revision of a series, ready to be stored."""

from dataclasses import dataclass

from patchbed.source.envelope import Envelope
from patchbed.source.mail.patch_message import PatchMessage
from patchbed.source.mail.text import slug
from patchbed.source.prerequisites import Prerequisite, declared

BLANK_COVER = "*** SUBJECT HERE ***"  # as `git format-patch --cover-letter` leaves it


@dataclass(frozen=True)
class MailedSeries:
    version: int
    cover: PatchMessage | None
    patches: tuple[PatchMessage, ...]
    earlier: tuple["MailedSeries", ...] = ()  # the older complete revisions in the same mailbox
    pull_base: str = ""  # for a pull request, the commit that its branch starts from
    stacks_on: tuple[str, ...] = ()  # the stored series that have its prerequisites

    @property
    def messages(self) -> tuple[PatchMessage, ...]:
        return (self.cover, *self.patches) if self.cover else self.patches

    @property
    def envelopes(self) -> dict[str, Envelope]:
        return {one.subject: one.envelope for one in self.messages if one.envelope}

    @property
    def name(self) -> str:
        """The default name of its folder. `none` is reserved: `--series none` means no series."""
        has_title = self.messages[0].subject != BLANK_COVER
        name = slug((self.messages if has_title else self.patches)[0].subject)
        return "unnamed" if name in ("", "none") else name

    @property
    def message_id(self) -> str:
        return self.messages[0].message_id

    @property
    def base_commit(self) -> str:
        commits = (message.base_commit for message in self.messages)
        return self.pull_base or next(filter(None, commits), "")

    @property
    def prerequisites(self) -> list[Prerequisite]:
        return declared(message.diff or message.body.encode() for message in self.messages)
