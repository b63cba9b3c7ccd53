"""Receives and sends an inference's bytes, within the limits and with few copies."""

import asyncio
import re
import zlib
from dataclasses import dataclass

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Send

from fusegl.serve.protocol import JSON_LENGTH, Answer
from fusegl.serve.refusals import Refusal
from fusegl.serve.settings import STALL_SECONDS

_WINDOWS = {"identity": None, "gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
_ALIGNMENT = 16  # the device reads such an array in place
_PIECE = 1 << 20  # what the socket doesn't take at once is copied, so it gets a little at a time


@dataclass
class Body:
    data: memoryview
    json_length: int | None
    window: int | None  # zlib's, if it is compressed

    def plain(self, limit: int) -> memoryview:
        if self.window is None:
            return self.data
        inflater = zlib.decompressobj(self.window)
        try:
            data = inflater.decompress(self.data, limit + 1)
        except zlib.error as error:
            raise Refusal(f"the body can't be decompressed: {error}") from None
        _require_within(len(data), limit, "the decompressed body")
        if not inflater.eof or inflater.unused_data:
            raise Refusal("the body can't be decompressed: it is not one whole stream")
        return memoryview(bytearray(data))  # a function may write to its arguments


async def receive(request: Request, limit: int) -> Body:
    _require_within(_length(request, "Content-Length") or 0, limit, "the body")
    json_length = _length(request, JSON_LENGTH)
    encoding = request.headers.get("Content-Encoding", "identity").lower()
    if encoding not in _WINDOWS:
        raise Refusal(f"the Content-Encoding {encoding!r} is not supported; use gzip or deflate", 415)
    padding = -(json_length or 0) % _ALIGNMENT
    data, now = bytearray(padding), asyncio.get_running_loop().time
    try:
        async with asyncio.timeout(STALL_SECONDS) as patience:
            async for chunk in request.stream():
                _require_within(len(data) - padding + len(chunk), limit, "the body")
                data += chunk
                patience.reschedule(now() + STALL_SECONDS)
    except TimeoutError:
        raise Refusal(f"no more of the body came for {STALL_SECONDS} seconds", 408) from None
    except ClientDisconnect:
        raise Refusal("the connection closed before the body ended") from None
    return Body(memoryview(data)[padding:], json_length, _WINDOWS[encoding])


def _length(request: Request, header: str) -> int | None:
    if (value := request.headers.get(header)) is None:
        return None
    if not re.fullmatch("[0-9]{1,20}", value):
        raise Refusal(f"{header} must be a number of bytes, not {value!r}")
    return int(value)


def _require_within(length: int, limit: int, what: str) -> None:
    if length > limit:
        raise Refusal(f"{what} is larger than --max-body, which is {limit:,} bytes", 413)


async def reply(send: Send, answer: Answer) -> None:
    """Returns once the socket has taken nearly all of it."""
    parts = [memoryview(answer.text), *answer.binary]
    headers = {"Content-Type": "application/json", "Content-Length": str(sum(map(len, parts)))}
    if answer.binary:
        headers |= {"Content-Type": "application/octet-stream", JSON_LENGTH: str(len(answer.text))}
    await send(
        {"type": "http.response.start", "status": 200, "headers": Response(headers=headers).raw_headers}
    )
    for part in parts:
        for start in range(0, len(part), _PIECE):
            piece = bytes(part[start : start + _PIECE])
            await send({"type": "http.response.body", "body": piece, "more_body": True})
    await send({"type": "http.response.body"})
