"""What the command line and the environment decide."""

from dataclasses import dataclass, field

STALL_SECONDS = 30  # a client that neither sends nor reads for so long gives up its place in the queue


@dataclass(frozen=True)
class Settings:
    host: str
    port: int
    max_body: int
    max_queue: int
    max_memory: int
    token: bytes | None = field(repr=False)
