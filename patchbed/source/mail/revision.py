"""One revision of a series, which may be incomplete."""

from dataclasses import dataclass, field
from functools import cached_property

from patchbed.source.mail.message import Message
from patchbed.source.mail.patch_message import PatchMessage


@dataclass(eq=False)
class Revision:
    """The messages of one run of `git send-email`. A resend is a revision of its own."""

    version: int
    total: int
    patches: dict[int, PatchMessage] = field(default_factory=dict)  # by number; 0 is the cover
    messages: dict[Message, int] = field(default_factory=dict)  # with numbers; duplicates included
    amends: "Revision | None" = None  # the one that gave it all but the patches sent alone

    @cached_property
    def history(self) -> list["Revision"]:
        """The revision that was sent as a whole, then each amended one, up to this."""
        return [*self.amends.history, self] if self.amends else [self]

    @property
    def amendments(self) -> dict[int, Message]:
        """The patches that were sent alone, by number."""
        original = self.history[0].messages
        return {number: part for part, number in self.messages.items() if part not in original}

    @cached_property
    def title(self) -> str:
        return self.patches[min(self.patches)].subject

    @property
    def missing(self) -> list[int]:
        return [n for n in range(1, max(self.total, *self.patches, 1) + 1) if n not in self.patches]

    @property
    def lone(self) -> bool:
        """Whether it is a single patch with no cover letter."""
        return self.total == 1 and [*self.patches] == [1]

    @property
    def first(self) -> Message:
        return min(self.messages, key=self.messages.__getitem__)

    @property
    def sent(self) -> int:
        return max(message.sent for message in self.messages)

    @property
    def senders(self) -> set[str]:
        return {message.sender for message in self.messages}

    @property
    def mailed(self) -> bool:
        """False for `git format-patch` output, whose dates are those of the commits."""
        return any(message.id for message in self.messages)

    @property
    def rfc(self) -> bool:
        return any(message.subject.tagged("rfc") for message in self.messages)

    @cached_property
    def subjects(self) -> set[str]:
        return {patch.subject.lower() for patch in self.patches.values()}

    def holds(self, part: Message) -> bool:
        """Whether it has the same patch or cover letter, under any message id."""
        held = self.patches.get(part.subject.number)
        return bool(held and part.patch and held.content == part.patch.content)

    def __str__(self) -> str:
        text = f"v{self.version} of {self.title!r}"
        if not (missing := [f"{number}/{self.total}" for number in self.missing]):
            return text
        more = f" and {len(missing) - 20} more" if len(missing) > 20 else ""
        return f"{text} is incomplete: it lacks {', '.join(missing[:20])}{more}"
