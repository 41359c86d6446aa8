"""Serve a SavedModel over HTTP, in batches: `python examples/server.py saved_model/ --port 8000`.

    curl 127.0.0.1:8000/predict -d '{"x": [[1, 2, 3]]}'
    curl 127.0.0.1:8000/metrics

It needs uvicorn. It has no authentication, so it listens only on this machine.
"""

import argparse
import asyncio
import json
import socket

import uvicorn

import graphrt as rt
from graphrt import errors

SECONDS_A_CALL = 10
LONGEST_BODY = 1 << 20


def make_app(batcher):
    """An ASGI application. In Starlette or FastAPI, only the `await` below is needed."""

    async def predict(receive):
        body, has_more = b"", True
        while has_more:
            message = await receive()
            body, has_more = body + message.get("body", b""), message.get("more_body")
            if len(body) > LONGEST_BODY:
                return 413, {"error": "the request is too large."}
        try:
            inputs = json.loads(body)
        except (ValueError, RecursionError):
            inputs = None
        if not isinstance(inputs, dict):
            return 400, {"error": "send a JSON object, with a list of rows for each input."}
        try:
            async with asyncio.timeout(SECONDS_A_CALL):
                outputs = await batcher.call_async(**inputs)
        except (TimeoutError, errors.DeadlineExceededError):
            return 504, {"error": "the model did not answer in time."}
        except errors.ResourceExhaustedError as error:
            return 503, {"error": error.cause}
        except errors.InvalidArgumentError as error:
            return 400, {"error": error.cause}
        return 200, {key: value.tolist() for key, value in outputs.items()}

    async def app(scope, receive, send):
        route, kind = (scope["method"], scope["path"]), b"application/json"
        if route == ("GET", "/metrics"):
            status, text, kind = 200, rt.monitoring.scrape(), b"text/plain; version=0.0.4"
        elif route == ("POST", "/predict"):
            status, answer = await predict(receive)
            text = json.dumps(answer, default=lambda data: data.decode(errors="replace"))
        else:
            status, text = 404, json.dumps({"error": "use POST /predict or GET /metrics."})
        headers = [(b"content-type", kind)]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": text.encode()})

    return app


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--signature", default="serving_default")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any that is free")
    args = parser.parse_args()
    signature = rt.load_saved_model(args.model).signatures[args.signature]
    listener = socket.create_server(("127.0.0.1", args.port))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    with listener, rt.Batcher(signature, timeout=SECONDS_A_CALL) as batcher:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
        config = uvicorn.Config(make_app(batcher), lifespan="off", ws="none", log_level="warning")
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main()
