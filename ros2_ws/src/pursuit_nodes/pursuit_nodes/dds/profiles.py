"""Merges the user's Fast DDS profiles with config/loopback.xml."""

import os
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from pursuit_nodes.dds.loopback import PROFILE_VARIABLES, get_loopback_profile
from pursuit_sim.utils.errors import InputError

_DEFAULT_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
# The children of <rtps> and <builtin> that select transports or addresses.
_NETWORK_TAGS = {
    "builtinTransports",
    "useBuiltinTransports",
    "userTransports",
    "defaultUnicastLocatorList",
    "defaultMulticastLocatorList",
    "default_external_unicast_locators",
    "metatrafficUnicastLocatorList",
    "metatrafficMulticastLocatorList",
    "metatraffic_external_unicast_locators",
    "initialPeersList",
}


def find_user_profiles() -> list[Path]:
    """List the files that Fast DDS would load, in order: the last default profile applies."""
    configured = [Path(value) for name in PROFILE_VARIABLES if (value := os.environ.get(name))][:1]
    skipped = os.environ.get("SKIP_DEFAULT_XML_FILE", "").startswith("1")
    local = [] if skipped else [path for path in map(Path, _DEFAULT_FILES) if path.is_file()][:1]
    return list(dict.fromkeys(path.resolve() for path in configured + local))


def merge_profiles(paths: list[Path]) -> Element:
    """Merge the profiles in `paths`, and confine the default participant to loopback.

    It retains its shared-memory transports and every setting that is not in `_NETWORK_TAGS`.
    """
    loopback = _read_xml(get_loopback_profile())
    merged = Element("dds")
    profiles = ElementTree.SubElement(merged, "profiles")
    descriptors = ElementTree.SubElement(profiles, "transport_descriptors")
    for root in map(_read_xml, paths):
        for section in root if root.tag == "dds" else [root]:
            if section.tag == "profiles":
                profiles.extend(section)
            else:
                merged.append(section)
    defined_types = _get_transport_types(profiles)  # the user's file may copy loopback.xml
    for descriptor in loopback.iter("transport_descriptor"):
        if descriptor.findtext("transport_id") not in defined_types:
            descriptors.append(descriptor)
    defaults = profiles.findall("participant[@is_default_profile='true']")
    if defaults:
        _confine_participant(defaults[-1], profiles, _get_child(loopback, "participant"))
    else:
        profiles.append(_get_child(loopback, "participant"))
    return merged


def remove_shared_memory(merged: Element) -> None:
    """Remove shared-memory transports from every participant of a `merge_profiles` result."""
    types = _get_transport_types(merged)
    for transports in merged.iter("userTransports"):
        transports[:] = [entry for entry in transports if types.get(entry.text) != "SHM"]


def _confine_participant(participant: Element, profiles: Element, loopback: Element) -> None:
    types = _get_transport_types(profiles)
    rtps, loopback_rtps = _get_child(participant, "rtps"), _get_child(loopback, "rtps")
    shared_memory = [entry for entry in rtps.iter("transport_id") if types.get(entry.text) == "SHM"]
    for target, source in (
        (rtps, loopback_rtps),
        (_get_child(rtps, "builtin"), _get_child(loopback_rtps, "builtin")),
    ):
        target[:] = [child for child in target if child.tag not in _NETWORK_TAGS]
        target.extend([child for child in source if child.tag in _NETWORK_TAGS])
    if shared_memory:
        transports = _get_child(rtps, "userTransports")
        transports[:] = shared_memory + [
            entry for entry in transports if types[entry.text] != "SHM"
        ]


def _get_transport_types(profiles: Element) -> dict[str | None, str | None]:
    return {
        descriptor.findtext("transport_id"): descriptor.findtext("type")
        for descriptor in profiles.iter("transport_descriptor")
    }


def _get_child(parent: Element, tag: str) -> Element:
    """Return the first `tag` child, which is created if it is missing."""
    child = parent.find(tag)
    return ElementTree.SubElement(parent, tag) if child is None else child


def _read_xml(path: Path) -> Element:
    """Parse a profile and strip its XML namespaces, which Fast DDS ignores."""
    try:
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(f"cannot read the Fast DDS profile {path}: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag not in ("dds", "profiles"):
        raise InputError(f"{path} is not a Fast DDS profile: its root element is <{root.tag}>")
    return root
