from setuptools import setup

NAME = "pursuit_bringup"

setup(
    name=NAME,
    version="0.6.0",
    packages=[NAME],
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/config", ["config/large_images.xml"]),
        (f"share/{NAME}/launch", ["launch/pursuer.launch.py"]),
        (f"share/{NAME}/rviz", ["rviz/pursuer.rviz"]),
    ],
)
