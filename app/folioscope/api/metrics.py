"""Prometheus metrics. Request metrics are per process; gauges are read from the database and cover the cluster."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from folioscope.domain.errors import ServiceUnavailableError
from folioscope.services.health import HealthService

_BUCKETS_S = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class ApiMetrics(Collector):
    def __init__(self, health: HealthService) -> None:
        self._health, self._registry = health, CollectorRegistry()
        self._request_counts = Counter("folioscope_requests", "Requests.", ["route", "status"], registry=self._registry)
        self._durations = Histogram(
            "folioscope_request_seconds", "Time to respond.", ["route"], buckets=_BUCKETS_S, registry=self._registry
        )
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def record_request(self, route: str, status: int, seconds: float) -> None:
        self._request_counts.labels(route, str(status)).inc()
        self._durations.labels(route).observe(seconds)

    def render_exposition(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        checks = {name: int(result == "ok") for name, result in self._health.check_readiness().checks.items()}
        yield _build_gauge("folioscope_ready", "1 for each readiness check that passes.", "check", checks)
        try:
            load = self._health.get_load()
        except ServiceUnavailableError:
            return
        yield _build_gauge("folioscope_jobs", "Jobs that are waiting or running.", "queue", load.jobs)
        yield _build_gauge("folioscope_worker_slots", "Jobs that live workers can run at once.", "queue", load.slots)
        yield _build_gauge("folioscope_versions", "Uploaded files.", "state", load.versions)


def _build_gauge(name: str, description: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, description, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
