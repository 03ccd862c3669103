"""Start-up: check the address, load the models, open the sockets and start gunicorn."""

import gc
import ipaddress
import logging
import resource
import socket
import sys
from contextlib import closing, suppress

from ngramd.common.parallel import count_available_cores
from ngramd.server.access_log import configure_json_logging
from ngramd.server.service import Service
from ngramd.server.settings import Address, Settings, SettingsError
from ngramd.server.worker import Application
from ngramd.spelling.word_index import share_word_indexes

MAX_DEFAULT_WORKERS = 8

log = logging.getLogger(__name__)


def run_server(settings: Settings) -> None:
    """Run the server with `settings` until it is signalled. Start-up errors precede the fork."""
    address = Address.from_bind(settings.bind)
    check_access(address, settings)
    check_port_available(address)  # before the models load, which can take long
    worker_count = settings.workers or min(count_available_cores(), MAX_DEFAULT_WORKERS)
    service = Service(settings, worker_count)
    with closing(service.kernels):
        service.kernels.prepare_master()
        run_workers(service, address, worker_count)


def run_workers(service: Service, address: Address, worker_count: int) -> None:
    """Serve `service` on `address` with `worker_count` workers, until the master is signalled."""
    address = check_port_available(address)
    listeners = create_listeners(address, worker_count)

    configure_json_logging()
    names = ", ".join(service.registry.infos)
    log.info("Serving %s at http://%s (workers: %d)", names, address, worker_count)
    if not service.kernels.is_finished:
        log.info("Compiling kernels in the background. A request that needs one waits for it.")
    with suppress(ValueError):  # each connection is a file, and the usual soft limit is 1,024
        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    sys.setswitchinterval(0.001)  # bounds the event loop's wait for a thread that holds the GIL
    gc.freeze()  # or else garbage collection in the workers would copy the pages that they share
    with share_word_indexes():  # those built after the fork
        Application(service, listeners, worker_count).run()


def check_access(address: Address, settings: Settings) -> None:
    """Raise SettingsError if `address` is not loopback and `settings` has no keys or `no_auth`."""
    if not (address.ip.is_loopback or settings.api_keys or settings.no_auth):
        raise SettingsError(
            f"{address} is open to other machines, and a model can reveal its training text. "
            "Set NGRAMD_API_KEYS, or pass --no-auth to serve without keys."
        )


def check_port_available(address: Address) -> Address:
    """Return `address`, with port 0 replaced by a free port. Raise if the port is in use.

    The listeners cannot detect that: with SO_REUSEPORT they would share another server's port.
    """
    try:
        with socket.socket(address.family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((str(address.ip), address.port))
            return address._replace(port=probe.getsockname()[1])
    except OSError as error:
        raise SettingsError(
            f"Cannot listen on {address}: {error.strerror}. Choose another address with --bind."
        ) from None


def create_listeners(address: Address, worker_count: int) -> list[socket.socket]:
    """Return sockets that listen on `address`: `worker_count` on Linux, and one elsewhere.

    Only Linux distributes connections among SO_REUSEPORT sockets. The master keeps them open, so
    connections queue instead of failing while a worker is replaced.
    """
    listener_count = worker_count if sys.platform == "linux" else 1
    return [
        socket.create_server(
            (str(address.ip), address.port),
            family=address.family,
            reuse_port=listener_count > 1,
            dualstack_ipv6=address.ip == ipaddress.ip_address("::"),
        )
        for _ in range(listener_count)
    ]
