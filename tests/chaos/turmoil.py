"""Deals disruptions from a shuffled deck. They overlap, and each is undone when its time is up."""

import time
from collections import Counter

# For each role, how many cards of each kind. A kill costs seconds of CPU, so there are fewer of those.
DECK = {
    "shipper": {"cut": 16, "black_hole": 16, "freeze": 16, "fill_disk": 14, "kill": 2},
    "worker": {"cut": 4, "black_hole": 4, "freeze": 4, "kill": 1},
    "sink": {"cut": 3, "black_hole": 3, "freeze": 3, "kill": 1},
    "history": {"cut": 2, "black_hole": 2, "freeze": 2, "fill_disk": 1, "kill": 1},
    "broker": {"black_hole": 1, "freeze": 1, "kill": 1},
    "webhook": {"refuse": 2},
}
CARDS = [(role, kind) for role, kinds in DECK.items() for kind, count in kinds.items() for _ in range(count)]
SHORT_S = (0.2, 3)
LONG_S = (4, 12)  # past the workers' and the brokers' sessions, so that partitions move
LONG_SHARE = 0.2


class Turmoil:
    def __init__(self, parts, dice):
        self.dealt = Counter()  # by role and kind
        self.expected_exits = Counter()  # by role
        self.unexplained_exits = []
        self._parts, self._dice = parts, dice
        self._active = {}  # by part and kind: when to undo it, and how
        self._hand = []

    def count(self, *kinds):
        return sum(count for (_, kind), count in self.dealt.items() if kind in kinds)

    def deal(self):
        """Play the first card that some part can take."""
        for card in self._hand:
            if parts := self._open_to(*card):
                self._hand.remove(card)
                lasting = LONG_S if self._dice.random() < LONG_SHARE else SHORT_S
                self.disrupt(self._dice.choice(parts), card[1], self._dice.uniform(*lasting))
                return
        if len(self._hand) < len(CARDS):
            self._hand += self._dice.sample(CARDS, len(CARDS))

    def deal_each_once(self):
        """Yields the share that has been dealt, whenever it is time to wait."""
        kinds = sorted(set(CARDS))
        self._hand = self._dice.sample(kinds, len(kinds))
        while self._hand:
            if any(self._open_to(*card) for card in self._hand):
                self.deal()
            yield 1 - len(self._hand) / len(kinds)

    def disrupt(self, part, kind, seconds):
        undo = self._active[part, kind][1] if (part, kind) in self._active else getattr(part, kind)()
        self._active[part, kind] = time.monotonic() + seconds, undo
        self.dealt[part.role, kind] += 1

    def of_role(self, role):
        return [part for part in self._parts if part.role == role]

    def wait(self, seconds):
        """Meanwhile, undo whatever is due, and start again whatever has exited."""
        until = time.monotonic() + seconds
        while True:
            for key, (due, undo) in list(self._active.items()):
                if due <= time.monotonic():
                    del self._active[key]
                    undo()
            for part in self._parts:
                if not part.running and (part, "kill") not in self._active:
                    if problem := part.unexplained_exit():
                        self.unexplained_exits.append(problem)
                    else:
                        self.expected_exits[part.role] += 1
                    part.start()
            if time.monotonic() >= until:
                return
            time.sleep(0.05)

    def _open_to(self, role, kind):
        parts = self.of_role(role)
        if role == "broker" and any(not each.ready or self._suffers(each) for each in parts):
            return []  # two of three must be up
        # A kill would end a freeze before its time.
        return [each for each in parts if each.ready and not self._suffers(each) & {kind, "freeze"}]

    def _suffers(self, part):
        return {kind for each, kind in self._active if each is part}
