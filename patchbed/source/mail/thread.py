"""The messages of a mailbox, and which replies to which."""

import math
from collections.abc import Iterable

from patchbed.source.mail.message import Message


class Threads:
    def __init__(self, messages: Iterable[Message]) -> None:
        """If a message came twice, keep the shorter copy: the other has a list's footer."""
        self.by_id: dict[str, Message] = {}
        self.messages: list[Message] = []  # oldest first
        for message in sorted(messages, key=_length):
            if not message.id or self.by_id.setdefault(message.id, message) is message:
                self.messages.append(message)
        self.messages.sort(key=lambda message: (message.sent, message.id, message.origin))

    def ancestors(self, message: Message) -> list[Message]:
        """The messages above this one in its thread, nearest first."""
        line: dict[str, Message] = {message.id: message}
        while parent := next((p for p in message.parents if p in self.by_id and p not in line), ""):
            message = line[parent] = self.by_id[parent]
        return list(line.values())[1:]

    def thread_of(self, message: Message) -> list[Message]:
        """The messages that have the same first message as this one, whether or not it is here."""
        root = self._root(message)
        return [other for other in self.messages if self._root(other) == root]

    def _root(self, message: Message) -> str:
        top = [message, *self.ancestors(message)][-1]
        return top.parents[-1] if top.parents else top.id

    def patch_answered_by(self, message: Message) -> Message | None:
        """The patch or cover letter that a reply is about."""
        return next((m for m in self.ancestors(message) if m.patch and not m.reply), None)


def _length(message: Message) -> float:
    return len(message.patch.body) + len(message.patch.diff) if message.patch else math.inf
