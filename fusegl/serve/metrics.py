"""What /metrics shows. No label takes its value from a client."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fusegl.resources import cache_info
from fusegl.serve.worker import Worker

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics(Collector):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.registry = registry = CollectorRegistry()
        self._requests = Counter("fusegl_requests", "Inferences", ["model", "code"], registry=registry)
        self._seconds = Histogram(
            "fusegl_request_seconds", "Successful inferences", ["model"], registry=registry, buckets=_BUCKETS
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def record(self, model: str, status: int, seconds: float) -> None:
        self._requests.labels(model, status).inc()
        if status == 200:
            self._seconds.labels(model).observe(seconds)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        caches = cache_info()
        yield GaugeMetricFamily("fusegl_requests_in_flight", "Running or in the queue", self._worker.admitted)
        yield GaugeMetricFamily("fusegl_plans", "Cached plans", caches.plans)
        yield GaugeMetricFamily("fusegl_programs", "Compiled shader programs", caches.programs)
        yield GaugeMetricFamily("fusegl_used_bytes", "Device memory in use", caches.used_bytes)
        yield GaugeMetricFamily("fusegl_pooled_bytes", "Device memory kept for reuse", caches.pooled_bytes)
