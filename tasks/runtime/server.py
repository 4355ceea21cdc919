"""A Prefect server that exits with its parent process, even after kill -9.

Run as `python -m tasks.runtime.server PORT HOST`, with a pipe as its standard input.
"""

import asyncio
import os
import random
import sys
import threading

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_MAX_ATTEMPTS = 20
_MAX_DELAY_SECONDS = 0.1


def retry_on_busy(app: ASGIApp) -> ASGIApp:
    """Wrap `app` to retry flow run requests that return HTTP 503 on a SQLite write conflict.

    A conflict lasts milliseconds. A client would wait for seconds, and fail after six attempts.
    """

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith("/api/flow_runs/"):
            return await app(scope, receive, send)
        request_messages = [await receive()]
        while request_messages[-1].get("more_body"):
            request_messages.append(await receive())
        for remaining_attempts in reversed(range(_MAX_ATTEMPTS)):
            if await _attempt_request(
                app, scope, [*request_messages], receive, send, is_last=not remaining_attempts
            ):
                return None
            await asyncio.sleep(random.uniform(0, _MAX_DELAY_SECONDS))
        return None

    return handle_request


async def _attempt_request(
    app: ASGIApp,
    scope: Scope,
    request_messages: list[Message],
    receive: Receive,
    send: Send,
    is_last: bool,
) -> bool:
    is_busy = False

    async def replay_request() -> Message:
        return request_messages.pop(0) if request_messages else await receive()

    async def send_unless_busy(message: Message) -> None:
        nonlocal is_busy
        if message.get("status") == 503 and not is_last:
            is_busy = True
        if not is_busy:
            await send(message)

    try:
        await app(dict(scope), replay_request, send_unless_busy)
    except Exception:  # Starlette re-raises an exception after sending its error response
        if not is_busy:
            raise
    return not is_busy


def main() -> None:
    # Unbatched writes of task states take longer than processing a short lecture.
    os.environ.setdefault("PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE", "50")
    os.environ.setdefault("PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL", "1")
    from prefect.server.api.server import create_app

    server = uvicorn.Server(
        uvicorn.Config(
            retry_on_busy(create_app()), sys.argv[2], int(sys.argv[1]), log_level="warning"
        )
    )

    # On Windows, loading a library can deadlock while standard input is being read.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def stop_with_parent() -> None:
        os.read(pipe, 1)  # returns once the parent's end of the pipe is closed
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run()


if __name__ == "__main__":
    main()
