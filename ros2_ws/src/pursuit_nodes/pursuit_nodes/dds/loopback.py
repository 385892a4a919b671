"""The environment that confines a ROS process to loopback.

`ros2 launch` imports this, so it must import no package that pip installs.
"""

from pathlib import Path

from ament_index_python import get_package_share_path

# Fast DDS 3 reads the first; Jazzy's Fast DDS 2 reads the second.
PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")


def get_loopback_profile() -> Path:
    return get_package_share_path("pursuit_nodes") / "config/loopback.xml"


def get_loopback_environment(profile: Path | None = None) -> dict[str, str]:
    """Return the variables to override. `profile` replaces config/loopback.xml."""
    return dict.fromkeys(PROFILE_VARIABLES, str(profile or get_loopback_profile())) | {
        # With LOCALHOST or ROS_LOCALHOST_ONLY, rmw_fastrtps adds UDP on every interface.
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_LOCALHOST_ONLY": "",
        "ROS_STATIC_PEERS": "",
        "SKIP_DEFAULT_XML_FILE": "1",  # a profile in the working directory would take precedence
    }
