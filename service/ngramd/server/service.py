"""Constructs the components of a server from its settings."""

from pathlib import Path

from ngramd.api.app import create_app
from ngramd.api.registry import ModelRegistry
from ngramd.cache.cached_model import Cache
from ngramd.cache.store import MemoryStore, Store
from ngramd.model import load
from ngramd.server.access_log import OTHER, AccessLog, RequestRecorder
from ngramd.server.asgi import WsgiAdapter
from ngramd.server.metrics import Metrics
from ngramd.server.reloader import ModelReloader, get_file_signature
from ngramd.server.settings import Settings
from ngramd.server.warm_up import KernelLoader

SPARE_METRICS_ROWS = 64  # for the workers that SIGTTIN adds


class Service:
    """The components of a server, constructed once in the master process.

    Each worker calls `start_worker` on its forked copy.
    """

    def __init__(self, settings: Settings, worker_count: int) -> None:
        self.settings = settings
        self._cache = create_cache(settings)
        signatures = {path: get_file_signature(path) for path in map(Path, settings.models)}
        self.app = app = create_app(
            map(load, settings.models),
            limits=settings,
            cache=self._cache,
            api_keys=settings.api_keys,
            cors_origins=settings.cors_origins,
            trusted_hosts=settings.trusted_hosts,
            no_auth=settings.no_auth,
            error_model=settings.assign_error_models(),
            dictionaries=settings.assign_dictionaries(),
        )
        self.registry: ModelRegistry = app.extensions["registry"]
        self.kernels = KernelLoader(self.registry, settings)
        self.reloader = ModelReloader(self.registry, signatures, self.kernels.prepare_model)
        routes = [*(rule.rule for rule in app.url_map.iter_rules()), "/metrics", OTHER]
        # SIGHUP starts new workers before the old ones have exited.
        self._metrics = Metrics(routes, self.registry, 2 * worker_count + SPARE_METRICS_ROWS)
        if settings.metrics:
            app.add_url_rule("/metrics", "metrics", self._metrics.render_response)
        self.recorder = RequestRecorder(
            routes,
            self._metrics if settings.metrics else None,
            AccessLog() if settings.access_log else None,
        )
        self.adapter = WsgiAdapter(
            app.select_wsgi_callable(), settings, self.recorder, self.kernels
        )

    def start_worker(self, metrics_row: int) -> None:
        """Select `metrics_row`, and start the threads and connections that a fork does not copy."""
        self._metrics.select_row(metrics_row)
        self.recorder.start_worker()
        self._cache.store.connect()
        self.kernels.start_worker()
        self.reloader.start_polling(self.settings.watch_interval_s, self._metrics.count_swap)


def create_cache(settings: Settings) -> Cache:
    store: Store
    if settings.redis_url and settings.cache_policy != "off":
        from ngramd.cache.redis_store import RedisStore  # slow to import

        store = RedisStore(
            settings.redis_url,
            settings.cache_ttl_s,
            settings.redis_timeout_s,
            settings.cache_value_bytes,
        )
    else:
        store = MemoryStore(settings.cache_memory_bytes)
    return Cache(store, settings.cache_policy, settings.cache_value_bytes)
