# Pursuit and its ROS 2 packages, without torch.
ARG BASE=ros:jazzy-ros-base-noble

FROM ${BASE} AS build
SHELL ["/bin/bash", "-c"]
RUN apt-get update && \
    apt-get install --yes --no-install-recommends python3-venv && \
    rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
# cflib needs a newer NumPy than the system's. Building in the venv makes the nodes use it.
RUN --mount=type=cache,target=/root/.cache/pip \
    python3 -m venv --system-site-packages /opt/venv && \
    source "/opt/ros/${ROS_DISTRO}/setup.bash" && \
    source /opt/venv/bin/activate && \
    pip install --constraint constraints.txt '.[mocap]' && \
    python -m colcon build --base-paths ros2_ws/src --install-base /opt/pursuit \
        --cmake-args -DBUILD_TESTING=OFF

FROM ${BASE}
RUN mkdir --mode=1777 /cache
COPY --from=build /opt/venv /opt/venv
COPY --from=build /opt/pursuit /opt/pursuit
COPY docker/entrypoint.sh /usr/local/bin/
ENV HOME=/cache PATH=/opt/venv/bin:${PATH}
WORKDIR /project
ENTRYPOINT ["entrypoint.sh", "bash", "-c", "source /opt/pursuit/setup.bash && exec \"$@\"", "--"]
CMD ["pursuit", "--help"]
