import asyncio

import httpx
from fastapi import FastAPI
from fastapi.responses import JSONResponse

from tasks.runtime.server import retry_on_busy


def test_request_is_retried_with_its_body_while_the_database_is_busy():
    app = FastAPI()
    request_bodies = []
    app.add_exception_handler(Exception, lambda *_: JSONResponse({}, 503))

    @app.post("/api/flow_runs/")
    def create_run(run: dict):
        request_bodies.append(run)
        if len(request_bodies) < 4:
            raise TimeoutError
        return run

    client = httpx.AsyncClient(transport=httpx.ASGITransport(retry_on_busy(app)))
    response = asyncio.run(client.post("http://127.0.0.1/api/flow_runs/", json={"name": "a"}))
    assert (response.status_code, response.json()) == (200, {"name": "a"})
    assert request_bodies == [{"name": "a"}] * 4
