from setuptools import setup

NAME = "pursuit_nodes"
NODES = ("camera", "crazyflie", "policy", "sim_bridge", "view")

setup(
    name=NAME,
    version="0.6.0",
    packages=[NAME, f"{NAME}.dds"],
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/config", ["config/loopback.xml"]),
    ],
    entry_points={"console_scripts": [f"{node} = {NAME}.main:main" for node in NODES]},
)
