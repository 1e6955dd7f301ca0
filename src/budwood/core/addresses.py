"""What a source's address means, and how to show it without its secrets."""

import os
import re
from typing import Literal
from urllib.parse import quote

STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*://", re.I)
_HOST = re.compile(r"(\[[^\]]*\]|[^:/?#@]*)(:[0-9]*)?(?=[/?#]|$)")
_SECRET_VALUE = re.compile(r"((?:(?:pas|pwd|token|key|secret|auth|sig|credential)[\w.-]*|\b(?:pw|p))=)[^&]*", re.I)


def kind_of(address: str) -> Literal["camera", "stream", "path"]:
    """A number is a camera, unless a file has that name."""
    if _SCHEME.match(address):
        return "stream"
    return "camera" if re.fullmatch("[0-9]{1,4}", address) and not os.path.exists(address) else "path"


def _split(url: str) -> tuple[str, str, str]:
    """Scheme, login and the rest. People paste passwords unescaped, so a login runs to the last @ before the query."""
    found = _SCHEME.match(url)
    scheme, rest = (found[0], url[found.end() :]) if found else ("", url)
    end = re.split(r"\?[\w.-]+=", rest)[0].rfind("@")
    if not _HOST.match(rest[end + 1 :]):  # what looked like a query is part of the password
        end = rest.rfind("@")
    login = rest[: max(end, 0)]
    if not login or "/" in login.partition(":")[0]:  # an @ in the path
        return scheme, "", rest
    return scheme, login, rest[end + 1 :]


def redact(address: str) -> str:
    """An address that is fit for messages, pages and the store.

    >>> redact("rtsp://admin:p@ss/word@cam.local:554/main?channel=1&token=abc")
    'rtsp://***@cam.local:554/main?channel=1&token=***'
    """
    scheme, login, rest = _split(address)
    if not scheme and ":" not in login[2:]:  # a path, unless it is a URL that lacks its scheme
        return address
    if not _HOST.match(rest):  # perhaps a login whose host was left out
        return f"{scheme}***"
    return scheme + ("***@" if login else "") + _SECRET_VALUE.sub(r"\1***", rest)


def escaped(url: str) -> str:
    """The URL with its login percent-encoded, as a client needs it.

    >>> escaped("RTSP://admin:p@ss/w%20rd@cam/main")
    'rtsp://admin:p%40ss%2Fw%20rd@cam/main'
    """
    scheme, login, rest = _split(url)
    login = quote(re.sub("%(?![0-9A-Fa-f]{2})", "%25", login), safe=":%")
    return scheme.lower() + (f"{login}@" if login else "") + rest


def host_of(url: str) -> str:
    """The host and port, or nothing if the URL has none that make sense."""
    found = _HOST.match(_split(url)[2])
    return found[0] if found else ""


def name_of(address: str) -> str:
    """A short name for a source that was given none.

    >>> name_of("0"), name_of("clips/belt.mp4"), name_of("rtsp://me:secret@cam.local:554/gate?token=abc")
    ('camera0', 'belt', 'cam.local-gate')
    """
    kind = kind_of(address)
    if kind == "camera":
        return f"camera{int(address)}"
    if kind == "path":
        name = os.path.basename(os.path.abspath(redact(address)))
        return (name if os.path.isdir(address) else os.path.splitext(name)[0]) or "folder"
    host, _, path = _split(address)[2].partition("?")[0].partition("/")
    last = path.rstrip("/").rpartition("/")[2]
    host = re.sub(":[0-9]*$", "", host)
    return f"{host}-{last}" if last and "=" not in last else host
