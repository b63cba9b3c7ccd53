"""Whether to try again what keeps failing to pay. It counts, and reads no clock, so that runs repeat."""

_REWARD = 1 / 8  # an attempt costs far more than one success saves


class Backoff:
    def __init__(self, patience: int) -> None:
        self._patience = patience
        self._credit: float = patience
        self._refusals = 0

    def allows(self) -> bool:
        """An attempt takes one from the credit. With none left, the gap between attempts keeps doubling."""
        if self._credit >= 1:
            self._credit -= 1
            return True
        self._refusals += 1
        return self._is_due(self._refusals)

    def refuses(self) -> bool:
        """Counts a refusal. If an attempt would be allowed, it is left for `allows` to take."""
        if self._credit >= 1 or self._is_due(self._refusals + 1):
            return False
        self._refusals += 1
        return True

    def _is_due(self, refusals: int) -> bool:
        return refusals >= 4 * self._patience and refusals.bit_count() == 1

    def charge(self, attempts: float) -> None:
        """For one that was as costly as so many more."""
        self._credit = max(0, self._credit - attempts)

    def reward(self, attempts: float = _REWARD) -> None:
        self._credit = min(self._patience, self._credit + attempts)
