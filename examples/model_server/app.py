"""The pool, and the HTTP routes around it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Annotated, Any

import onnxruntime
import prometheus_client
from fastapi import Body, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from models import Model, ModelFolder
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from cachecore import KernelPool, errors, metrics

MAX_REQUEST_BYTES = 2**20
HTTP_STATUS = {
    errors.Code.NOT_FOUND: 404,
    errors.Code.INVALID_ARGUMENT: 422,
    errors.Code.UNIMPLEMENTED: 501,
    errors.Code.FAILED_PRECONDITION: 503,  # The pool is closed.
    errors.Code.DEADLINE_EXCEEDED: 504,
    errors.Code.RESOURCE_EXHAUSTED: 507,
}


def create_app(
    folder: ModelFolder, *, max_bytes: int, idle_seconds: float, timeout: float
) -> FastAPI:
    pool: KernelPool[str, Model] = KernelPool(
        folder.load,
        dispose=Model.close,
        max_bytes=max_bytes,
        estimate=folder.estimate,
        weigh=lambda model: model.size,
        max_idle=None,  # Keep as many models as the budget holds.
        idle_ttl=idle_seconds,
        background=True,  # Unload on time, also when no request comes.
        share_errors=True,  # A corrupt file is tried once for all who wait, not once for each.
        name="models",
    )
    registry = prometheus_client.CollectorRegistry()
    metrics.register(registry)
    prometheus_client.ProcessCollector(registry=registry)

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        try:
            yield
        finally:
            # After SIGTERM, uvicorn ends the process by that signal, so no exit handler would run.
            await pool.aclose(timeout=timeout)

    @contextlib.asynccontextmanager
    async def deadline(name: str) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(timeout):
                yield
        except TimeoutError:
            raise errors.DeadlineExceededError(f"{name!r} took over {timeout:g} s") from None

    app = FastAPI(title="Model server", lifespan=lifespan)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_REQUEST_BYTES)

    @app.post("/models/{name}/predict")
    async def predict(name: str, inputs: Annotated[dict[str, Any], Body()]) -> dict[str, Any]:
        """Run a model, loading it if need be. Inputs and outputs are nested lists, by name."""
        run = onnxruntime.RunOptions()
        try:
            async with deadline(name):
                return await pool.arun(name, Model.predict, inputs, run)
        finally:
            run.terminate = True  # Cancelling a task doesn't stop its thread. This does.

    @app.post("/models/{name}/reload", status_code=204)
    async def reload(name: str) -> None:
        """Load a model's file anew. The old version serves meanwhile, and stays if that fails."""
        async with deadline(name):
            await pool.areload(name)

    @app.get("/models")
    async def loaded_models() -> list[str]:
        """The names of the models that are in memory."""
        return pool.keys()

    @app.get("/metrics")
    async def scrape() -> Response:
        """The pool's counts and the process's memory, for Prometheus."""
        text = prometheus_client.generate_latest(registry)
        return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    @app.exception_handler(errors.OpError)
    async def explain(request: Request, error: errors.OpError) -> Response:
        return JSONResponse({"detail": error.message}, HTTP_STATUS.get(error.error_code, 500))

    @app.exception_handler(RequestValidationError)
    async def explain_bad_body(request: Request, error: RequestValidationError) -> Response:
        # FastAPI's own answer repeats the body, and fails on one that JSON can't hold, such as NaN.
        return JSONResponse({"detail": "send the inputs as an application/json object"}, 422)

    return app
