"""Serves each tenant's settings from a slow database, through one store for all its workers.

The store is the folder .cache. Set CACHECORE_STORE to a redis:// URL, and CACHECORE_SECRET, to
share one among machines. docs/guides/service.md says how to run it under gunicorn.
"""

import asyncio
import contextlib
import os
import secrets
import sqlite3
import time
from typing import Annotated, Any

from fastapi import FastAPI, Header, HTTPException

from cachecore import memoize
from cachecore.errors import UnavailableError

STORE = os.environ.get("CACHECORE_STORE", ".cache")

app = FastAPI()


def query(statement: str, *values: str) -> list[Any]:
    """Stands for a database on another machine."""
    time.sleep(0.3)
    with contextlib.closing(sqlite3.connect("tenants.db", timeout=30)) as database, database:
        database.execute(
            "create table if not exists settings(tenant, name, value, primary key(tenant, name))"
        )
        return database.execute(statement, values).fetchall()


@memoize(store=STORE, version=1, ttl=600, refresh_after=300, stale_if_error=3600, jitter=0.1)
async def setting(tenant: str, name: str) -> str | None:
    print(f"querying {name!r} of {tenant!r}", flush=True)
    statement = "select value from settings where tenant = ? and name = ?"
    rows = await asyncio.to_thread(query, statement, tenant, name)
    return rows[0][0] if rows else None


@app.get("/tenants/{tenant}/{name}")
async def read(tenant: str, name: str) -> dict[str, Any]:
    return {"value": await setting(tenant, name), "worker": os.getpid()}


# FastAPI runs a plain `def` on a thread, where it may block.
@app.put("/admin/{tenant}/{name}")
def write(tenant: str, name: str, value: str, x_admin_token: Annotated[str, Header()]) -> int:
    """Changes a setting, and returns how many of the tenant's results were forgotten."""
    token = os.environ.get("ADMIN_TOKEN", "")
    if not (token and secrets.compare_digest(token.encode(), x_admin_token.encode())):
        raise HTTPException(403, "X-Admin-Token is not the service's ADMIN_TOKEN")
    query("replace into settings values (?, ?, ?)", tenant, name, value)
    try:
        return setting.invalidate_where(tenant=tenant)
    except UnavailableError as error:
        raise HTTPException(503, f"saved, but the old value may come back: {error}") from None
