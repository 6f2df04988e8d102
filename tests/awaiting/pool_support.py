"""A pool whose kernels keep a record of what happened to them."""

import asyncio
import itertools
import threading

from cachecore import KernelPool


class Model:
    def __init__(self, key, version):
        self.key, self.version = key, version
        self.disposed_on = None

    def __repr__(self):
        return f"{self.key}{self.version}"


class Models:
    """`log` has "+a" for each load of "a" and "-a" for each disposal. Versions count all loads."""

    def __init__(self, **options):
        self.log = []
        self.before_load = self.before_dispose = lambda key: None
        self._versions = itertools.count()
        self.pool = KernelPool(self.load, dispose=self.dispose, **options)

    def load(self, key):
        version = next(self._versions)
        self.log.append(f"+{key}")
        self.before_load(key)
        return Model(key, version)

    def dispose(self, model):
        self.before_dispose(model.key)
        assert model.disposed_on is None
        model.disposed_on = threading.current_thread().name
        self.log.append(f"-{model.key}")

    def use(self, key, timeout=None):
        with self.pool.lease(key, timeout) as model:
            return model

    async def ause(self, key, timeout=None):
        async with self.pool.alease(key, timeout) as model:
            return model

    def start(self, key):
        return asyncio.create_task(self.ause(key))
