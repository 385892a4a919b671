"""Crazyflie URI validation. cflib parses most mistyped URIs as different radio settings."""

import ipaddress
import re
from typing import NamedTuple
from urllib.parse import urlparse

from pursuit_sim.utils.errors import InputError

_DATA_RATES = ("250K", "1M", "2M")
_MAX_CHANNEL = 125
_RADIO_FORMAT = "radio://DONGLE/CHANNEL/RATE[/ADDRESS], such as radio://0/80/2M/E7E7E7E7E7"
_OTHER_URI_PATTERN = (
    r"usb://[0-9]+|serial://[\w/.-]+|(udp|tcp|prrt)://[^\s/]+:(?P<port>[0-9]{1,5})/?"
)
_MIN_CHANNEL_SPACING = 2  # at 2M a transmission is two channels wide


class _RadioSettings(NamedTuple):
    dongle: int | str  # an index, or a serial number in upper case
    channel: int
    data_rate: str
    address: int


def is_emulated(uri: str) -> bool:
    """Return whether `uri` is loopback UDP. Any other URI may address a real drone."""
    try:
        parts = urlparse(uri)
        host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname
        return parts.scheme == "udp" and ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def validate_uri(uri: str) -> None:
    """Raise InputError if `uri` is malformed."""
    if uri.startswith("radio://"):
        _parse_radio_uri(uri)
        return
    match = re.fullmatch(_OTHER_URI_PATTERN, uri)
    if not match or not 0 < int(match["port"] or 1) < 2**16:
        raise InputError(
            f"{uri!r} is not a Crazyflie URI such as radio://0/80/2M or udp://127.0.0.1:19850"
        )


def validate_uri_pair(uri: str, evader_uri: str) -> None:
    """Raise InputError unless the URIs address two drones that can fly together."""
    validate_uri(uri)
    validate_uri(evader_uri)
    error = None
    if uri.startswith("radio://") and evader_uri.startswith("radio://"):
        error = _find_radio_pair_error(_parse_radio_uri(uri), _parse_radio_uri(evader_uri))
    elif _normalise_uri(uri) == _normalise_uri(evader_uri):
        error = "they address the same drone"
    elif is_emulated(uri) != is_emulated(evader_uri):
        error = "only one is emulated, so the drones are not in the same room"
    if error:
        raise InputError(f"{uri} and {evader_uri} cannot be commanded as a pair: {error}")


def may_share_radio(uri: str, peer_uri: str) -> bool:
    """Return whether a valid pair is on one dongle, as an emulated pair is by default."""
    if uri.startswith("radio://") and peer_uri.startswith("radio://"):
        return _parse_radio_uri(uri).dongle == _parse_radio_uri(peer_uri).dongle
    return is_emulated(uri)


def _normalise_uri(uri: str) -> str:
    """Return the same text for alternative spellings of a URI other than radio://."""
    uri = uri.lower().removesuffix("/").replace("//localhost:", "//127.0.0.1:")
    return re.sub(r"(?<=[:/])0+(?=[0-9]+$)", "", uri)  # leading zeros of a port or USB index


def _find_radio_pair_error(first: _RadioSettings, second: _RadioSettings) -> str | None:
    if first[1:] == second[1:]:
        return (
            "they have the same channel, data rate and address, so they address the same drone. "
            "Give one drone another address with cfclient"
        )
    if type(first.dongle) is not type(second.dongle):
        return "name both dongles by index or both by serial number, since these may be the same"
    if first.dongle != second.dongle:
        if abs(first.channel - second.channel) < _MIN_CHANNEL_SPACING:
            return (
                f"two dongles interfere on channels {first.channel} and {second.channel}. Use one "
                f"dongle, or channels at least {_MIN_CHANNEL_SPACING} apart"
            )
    elif first.channel != second.channel or {first.data_rate, second.data_rate} != {"2M"}:
        return (
            "one dongle has the packet rate for two drones only on one channel and at 2M. Give "
            "them the same channel, 2M and different addresses with cfclient, or use two dongles"
        )
    return None


def _parse_radio_uri(uri: str) -> _RadioSettings:
    """Raise InputError if `uri` is malformed. Omitted settings have cflib's defaults."""
    path, has_query, query = uri.removeprefix("radio://").partition("?")
    dongle, *settings = path.removesuffix("/").split("/")
    error: str | None
    if 1 <= len(settings) <= 3:
        channel, rate, address = settings + ["2M", "E7E7E7E7E7"][len(settings) - 1 :]
        error = _find_setting_error(dongle, channel, rate, address, query if has_query else None)
    else:
        error = f"it has {len(settings) + 1} parts" if settings else "it has no channel"
    if error:
        raise InputError(f"{uri!r} is not a radio URI: {error}. The format is {_RADIO_FORMAT}")
    return _RadioSettings(
        int(dongle) if len(dongle) <= 2 else dongle.upper(),
        int(channel),
        rate.upper(),
        int(address, 16),
    )


def _find_setting_error(
    dongle: str, channel: str, rate: str, address: str, query: str | None
) -> str | None:
    if not re.fullmatch(r"[0-9]{1,2}|[0-9A-Za-z]{10,}", dongle):
        return f"the dongle must be an index from 0 or a serial number, not {dongle!r}"
    if not re.fullmatch(r"[0-9]{1,3}", channel) or int(channel) > _MAX_CHANNEL:
        return f"the channel must be 0 to {_MAX_CHANNEL}, not {channel!r}"
    if rate not in (*_DATA_RATES, "2m"):  # cflib reads any other text as 2M
        return f"the data rate must be one of {', '.join(_DATA_RATES)}, not {rate!r}"
    if not re.fullmatch(r"[0-9A-Fa-f]{1,10}", address):
        return f"the address must be at most 10 hexadecimal digits, not {address!r}"
    if query is not None and not re.fullmatch(r"rate_limit=[0-9]{1,6}", query):
        return f"the only option is rate_limit=PACKETS_PER_SECOND, not {query!r}"
    return None
