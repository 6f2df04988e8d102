"""The secret under which a store's entries are named and signed."""

import contextlib
import functools
import hashlib
import os
import secrets

import platformdirs

VARIABLE = "CACHECORE_SECRET"
_NONCE_BYTES = 16
privately = functools.partial(os.open, mode=0o600)  # An `opener` in which Ctrl-C can't land.


class Secret:
    def __init__(self, material: bytes) -> None:
        self._key = key = hashlib.sha256(material).digest()
        # Each use takes a copy of one of these.
        self.naming = hashlib.blake2b(key=key, person=b"name", digest_size=16)
        self.signing = hashlib.blake2b(key=key, person=b"entry", digest_size=32)
        self.fingerprint = self.name(b"fingerprint")[:16]

    def name(self, data: bytes) -> str:
        """32 hex digits, which tell nothing about the data to whoever lacks the secret."""
        hasher = self.naming.copy()
        hasher.update(data)
        return hasher.hexdigest()

    def hide(self, data: bytes) -> bytes:
        """For paths, which may be arguments, and yet have to be read back."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._masked(nonce, data)

    def reveal(self, hidden: bytes) -> bytes:
        return self._masked(hidden[:_NONCE_BYTES], hidden[_NONCE_BYTES:])

    def _masked(self, nonce: bytes, data: bytes) -> bytes:
        mask = hashlib.shake_256(self._key + nonce).digest(len(data))
        return (int.from_bytes(data) ^ int.from_bytes(mask)).to_bytes(len(data))


def from_environment() -> bytes | None:
    return os.fsencode(os.environ.get(VARIABLE, "")) or None


def of_this_user() -> bytes:
    """A random key in the user's settings, which is made on first need."""
    folder = platformdirs.user_config_dir("cachecore")
    path = os.path.join(folder, "secret")
    if not os.path.exists(path):
        os.makedirs(folder, 0o700, exist_ok=True)
        partial = f"{path}.{secrets.token_hex(8)}"
        try:
            with open(partial, "x", opener=privately) as file:
                file.write(secrets.token_hex(32))
                file.flush()
                os.fsync(file.fileno())
            with contextlib.suppress(FileExistsError):  # Another process came first.
                os.link(partial, path)
        finally:
            with contextlib.suppress(OSError):
                os.remove(partial)
    with open(path, "rb") as file:
        if key := file.read().strip():
            return key
    raise OSError(f"{path} is empty: delete it, or set {VARIABLE}")
