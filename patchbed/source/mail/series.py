"""One complete revision of a series, ready to be stored."""

from dataclasses import dataclass

from patchbed.source.mail.patch_message import PatchMessage
from patchbed.source.mail.text import slug

BLANK_COVER = "*** SUBJECT HERE ***"  # as `git format-patch --cover-letter` leaves it


@dataclass(frozen=True)
class MailedSeries:
    version: int
    cover: PatchMessage | None
    patches: tuple[PatchMessage, ...]
    earlier: tuple["MailedSeries", ...] = ()  # the older complete revisions in the same mailbox
    pull_base: str = ""  # for a pull request, the commit that its branch starts from

    @property
    def messages(self) -> tuple[PatchMessage, ...]:
        return (self.cover, *self.patches) if self.cover else self.patches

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
        declared = (message.base_commit for message in self.messages)
        return self.pull_base or next(filter(None, declared), "")
