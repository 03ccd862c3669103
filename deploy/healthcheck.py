"""The image's HEALTHCHECK: exit with status 0 if the container's server is ready.

The address comes from the same flags, variables and config file as the server's. The flags are
read from the command line of process 1, or of the process id given as an argument.
"""

import argparse
import os
import sys
from http.client import HTTPConnection
from pathlib import Path

from ngramd.server.settings import Address, load_settings

server_pid = sys.argv[1] if len(sys.argv) > 1 else "1"
parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
parser.add_argument("--bind")
parser.add_argument("--config", type=Path)
arguments = Path("/proc", server_pid, "cmdline").read_text().split("\0")
# An init process has "--" before the server's command, which would end the flags.
flags, _ = parser.parse_known_args([argument for argument in arguments if argument != "--"])
address = Address.from_bind(load_settings({"bind": flags.bind}, os.environ, flags.config).bind)

loopback = "::1" if address.ip.version == 6 else "127.0.0.1"
host = loopback if address.ip.is_unspecified else str(address.ip)
connection = HTTPConnection(host, address.port, timeout=5)  # unlike urllib, it ignores HTTP_PROXY
connection.request("GET", "/readyz")
sys.exit(connection.getresponse().status != 200)
