"""Servers' addresses: which are on this machine, and which two are the same."""

from ipaddress import ip_address
from urllib.parse import urlsplit

_USUAL_PORTS = {"http": 80, "https": 443}


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def endpoint_of(url: str) -> str:
    """One spelling of a web address, with no password or query, so that the lake may store it."""
    parts = urlsplit(url)
    if parts.scheme not in _USUAL_PORTS or not parts.hostname or parts.port == 0:
        raise ValueError("write a whole address, such as http://localhost:8000/v1")
    host = parts.netloc.rpartition("@")[2].lower().removesuffix(f":{_USUAL_PORTS[parts.scheme]}")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/').removesuffix('/v1')}"
