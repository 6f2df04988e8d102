"""Whose turn it is to build an entry: one miss's leases, and its waits for those of others."""

import time
from collections.abc import Sequence
from typing import TypeVar

from cachecore._base.locks import held_leases
from cachecore._process import registry
from cachecore._store import backend
from cachecore._store.backend import RETRY, Backend, Request

_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.01
_LONGEST_CHAIN = 64
_Request = TypeVar("_Request", bound=Request)


class Turn:
    """`siblings` has the tokens of its function's misses that are under way in this process."""

    token = ""
    _is_waiting = _has_ended = False
    _waiting_since = 0.0

    def __init__(self, siblings: set[str]) -> None:
        self._siblings = siblings
        self._leased: set[Request] = set()

    @property
    def has_leases(self) -> bool:
        return bool(self._leased)

    def take(self, store: Backend, missing: Sequence[_Request]) -> list[_Request]:
        """Returns those that the caller is to build now, with their leases or without."""
        self.token = self.token or registry.new_token()
        self._siblings.add(self.token)
        if self._has_ended:  # Its task has been cancelled meanwhile.
            self.end()
        self._leased.update(missing)  # Beforehand, in case of Ctrl-C.
        holders = store.lease(missing, self.token, any(it.awaited for it in missing))
        verdicts = {holder: self._is_for_us(store, holder) for holder in set(holders)}
        own = []
        for request, holder in zip(missing, holders, strict=True):
            # If it has waited, and a fellow waiter now builds, the result can't be stored.
            is_vain = request.awaited not in (None, holder) and holder.endswith(RETRY)
            own += [request] if verdicts[holder] or is_vain else []
            request.awaited = None if verdicts[holder] else holder
        if own:
            self._stop_waiting(store)
        return own

    def pause_after(self, began: float) -> float:
        """For how long to wait, after a vain look at the store that began then."""
        self._waiting_since = self._waiting_since or began
        waited, spent = began - self._waiting_since, time.monotonic() - began
        return max(min(_FIRST_PAUSE + waited / 4, _LONGEST_PAUSE), min(spent, 1.0))

    def _is_for_us(self, store: Backend, holder: str) -> bool:
        """Whether we hold the lease, or must not wait for its holder."""
        holder, outer = holder.rstrip(RETRY), held_leases.get()
        if holder == self.token:
            return True
        # The engine has chosen not to wait for a sibling: for a cycle, say, or a stopped loop.
        if holder in self._siblings and registry.maker_of(holder) == registry.this_process():
            return True
        # A parent may be waiting for this very worker, in a way that we can't see.
        waited = self._waiting_since and time.monotonic() - self._waiting_since
        if waited > backend.SILENT_SECONDS and registry.is_parents(holder):
            return True
        if not outer:
            return False
        self._is_waiting = True
        store.note_wait(outer, holder)
        awaited: str | None = holder
        for _ in range(_LONGEST_CHAIN):
            if awaited is None or awaited in outer:
                break
            awaited = store.awaited_by(awaited)
        return awaited in outer

    def _stop_waiting(self, store: Backend) -> None:
        if self._is_waiting:
            self._is_waiting = False
            store.note_wait(held_leases.get(), None)

    def release(self, store: Backend) -> None:
        if self._leased:
            try:
                store.release(list(self._leased), self.token)
                self._stop_waiting(store)
            except Exception:  # After Ctrl-C they are still there, for one more try.
                self._leased.clear()
                raise
            self._leased.clear()

    def end(self) -> None:
        """Its leases are about to be released, so from now on a sibling waits for that."""
        self._has_ended = True
        self._siblings.discard(self.token)
