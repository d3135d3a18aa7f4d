"""Synthetic support tickets that a person can read, for the demo and the manual."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calibrant.datasets.labels import make_documents
from calibrant.labels.dataset import Dataset
from calibrant.labels.features import Columns
from calibrant.labels.targets import decode_names

# Some subjects belong to several topics, so that no model can always be sure.
_SUBJECTS = {
    "billing": "charge, fee, payment, subscription, bill, statement, price, card, transfer",
    "delivery": "parcel, courier, shipment, tracking, order, package, address, delay, box",
    "refund": "refund, return, repayment, voucher, cancellation, credit, transfer, order",
    "login": "password, login, username, passcode, account, lockout, code, access",
    "damage": "crack, dent, scratch, leak, defect, breakage, box, screen",
    "warranty": "warranty, guarantee, repair, replacement, cover, claim, defect, screen",
    "invoice": "invoice, receipt, tax, total, reminder, bill, statement, address",
    "praise": "kindness, compliment, patience, courtesy, care, service, help",
    "privacy": "consent, cookies, data, newsletter, profile, tracking, leak",
    "outage": "outage, downtime, crash, timeout, server, access, delay, service",
    "upgrade": "upgrade, plan, tier, storage, trial, subscription, price",
    "fraud": "scam, theft, impostor, phishing, forgery, card, account",
}
_OPENING = "{Hello,|Hi,|Good morning,|Good evening,|Dear team,|Hi there,|Dear support,}"
_SENTENCES = (
    "{I am|we are|my boss is} {writing|asking|wondering} about {that|this|the} @ {again|today}.",
    "{could|can|will|would} {you|someone|anyone} {check|explain|review|look at} {the|this|that} @?",
    "{please|kindly|do} {call|write|reply} {soon|today|tomorrow} {about|regarding} {the|that} @.",
    "{there is|we have|I have} {a question|a note|news} {on|about} {Monday's|Friday's|today's} @.",
    "{we|I|my colleagues} {noticed|mentioned|discussed} {the|this|that} @ {yesterday|earlier}.",
)
_CLOSING = "{Thanks.|Thank you.|Regards.|Best wishes.|Many thanks.|Cheers.}"
_MENTIONS = (0.04, 0.46, 0.5)  # the chances that a topic gets no sentence, one, or two
_ASIDE = 0.1  # the chance of a sentence on any topic at all


def make_tickets(rows: int, seed: int = 0) -> Dataset:
    """Return tickets with the topics of `make_documents`, told in English sentences."""
    data, random = make_documents(rows, seed), np.random.default_rng([seed, 1])
    texts = [_ticket(topics, random) for topics in decode_names(data.Y, data.label_names)]
    return replace(data, X=Columns({"text": np.array(texts, object)}))


def _ticket(topics: list[str], random: np.random.Generator) -> str:
    def pick(choices: Sequence[str]) -> str:
        return choices[int(random.integers(len(choices)))]

    def fill(template: str) -> str:
        return re.sub(r"{(.*?)}", lambda slot: pick(slot[1].split("|")), template)

    told = np.repeat(topics, random.choice(3, len(topics), p=_MENTIONS)).tolist()
    if not told or random.random() < _ASIDE:
        told.append(pick(list(_SUBJECTS)))
    subjects = [pick(_SUBJECTS[topic].split(", ")) for topic in random.permutation(told)]
    first, *rest = (fill(pick(_SENTENCES)).replace("@", subject) for subject in subjects)
    later = (sentence[0].upper() + sentence[1:] for sentence in rest)
    return " ".join([fill(_OPENING), first, *later, fill(_CLOSING)])
