"""Who sent a message. To pass DMARC, many lists put their own address in its From header."""

import re
from email.message import EmailMessage
from email.utils import getaddresses, parseaddr

from patchbed.source.envelope import SIGN_OFF, Person, decoded
from patchbed.source.mail.text import one_line

VIA_LIST = re.compile(r"'?(.+?)'? \(?via \S.*")


def shown(mail: EmailMessage) -> Person:
    return Person(*map(one_line, parseaddr(mail["From"])))


def real(mail: EmailMessage, body: str) -> Person:
    """The sender before any list rewrote From. If nothing tells, it is the one that is shown."""
    sender = shown(mail)
    via = VIA_LIST.fullmatch(sender.name)
    name = via[1] if via else sender.name
    found = _people(mail, "X-Original-From")
    if via and not found:
        lists = {one.address.lower() for one in (sender, *_people(mail, "To"))}
        reply_to = [one for one in _people(mail, "Reply-To") if one.address.lower() not in lists]
        signers = [Person(*map(one_line, signer)) for signer in SIGN_OFF.findall(body)]
        found = [one for one in (*reply_to, *_people(mail, "Cc"), *signers) if one.name == name]
        if not found and len(reply_to) == 1 and not reply_to[0].name:
            found = reply_to
    others = (one for one in found if one.address.lower() != sender.address.lower())
    return next((Person(one.name or name, one.address) for one in others), sender)


def recipients(mail: EmailMessage) -> tuple[Person, ...]:
    return (*_people(mail, "To"), *_people(mail, "Cc"))


def _people(mail: EmailMessage, header: str) -> list[Person]:
    """Names are decoded last, since one may have a comma."""
    values = [
        " ".join(value.split()) for key, value in mail.raw_items() if key.lower() == header.lower()
    ]
    pairs = (pair for pair in getaddresses(values) if "@" in pair[1])
    return [Person(*(one_line(decoded(text)) for text in pair)) for pair in pairs]
