# docs/containers.md lists the settings, which come from the environment or from .env.
name: pursuit

x-common: &common
  volumes: [".:/project", "cache:/cache"]
  network_mode: none
  init: true
  pull_policy: build
  # The minimum to switch to the owner of this directory, and for init to signal that user.
  cap_drop: [ALL]
  cap_add: [SETUID, SETGID, DAC_READ_SEARCH, KILL]
  security_opt: ["no-new-privileges:true"]

x-training: &training
  <<: *common
  environment: {RUN: "${RUN:-}"}
  shm_size: 1gb
  stop_grace_period: 3m # to finish compiling, save and export

x-train-image: &train-image
  dockerfile: docker/Dockerfile
  args: {EXTRAS: train}

x-flight-image: &flight-image
  dockerfile: docker/Dockerfile
  args:
    BASE: python:3.12.12-slim-bookworm # motioncapture has no wheel for 3.14
    EXTRAS: mocap

# A plain `docker compose up` starts only `train`. Start any other service by name.
services:
  train:
    <<: *training
    build: *train-image
    command: train.sh train "${SCENARIO:-flight-random}" --device cpu ${TRAIN_OPTIONS:-}

  train-gpu:
    <<: *training
    profiles: [train-gpu]
    build:
      dockerfile: docker/Dockerfile
      args: {EXTRAS: "train,cuda", TORCH_OPTION: ""}
    command: train.sh train-gpu "${SCENARIO:-flight-random}" --device cuda ${TRAIN_OPTIONS:-}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  train-isaaclab:
    <<: *training
    profiles: [train-isaaclab]
    build:
      dockerfile: docker/Dockerfile
      args:
        BASE: python:3.12.12-slim-bookworm
        EXTRAS: isaaclab
        CONSTRAINTS: constraints-isaaclab.txt
    command: train.sh train-isaaclab "${SCENARIO:-flight-random}" --backend isaaclab ${TRAIN_OPTIONS:-}

  tensorboard:
    <<: *common
    profiles: [tensorboard]
    build: *train-image
    command: tensorboard --logdir runs --host 0.0.0.0 --port 6006
    volumes: [".:/project:ro", "cache:/cache"]
    network_mode: bridge
    ports: ["127.0.0.1:${TENSORBOARD_PORT:-6006}:6006"]

  hil:
    <<: *common
    profiles: [hil]
    build: {dockerfile: docker/ros.Dockerfile}
    command: >-
      pursuit hil "${POLICY:-flight-random}" --ros
      ${EVADER:+--evader "${EVADER}"} ${HIL_OPTIONS:-}
    stop_signal: SIGINT
    stop_grace_period: 2m

  emulator:
    <<: *common
    profiles: [emulator]
    build: *flight-image
    command: >-
      pursuit emulate --scenario "${SCENARIO:-flight-random}" ${DRONES:+--drones "${DRONES}"}
      ${ROOM:+--room "${ROOM}"} ${EMULATOR_OPTIONS:-}
    volumes: [".:/project:ro", "cache:/cache"]
    network_mode: host # it binds only 127.0.0.1, which it must share with `fly`
    stop_signal: SIGINT

  fly:
    <<: *common
    profiles: [fly]
    build: *flight-image
    command: >-
      pursuit fly "${POLICY:-flight-random}" --uri "${URI:-radio://0/80/2M}"
      ${EVADER_URI:+--evader-uri "${EVADER_URI}"} ${EVADER:+--evader "${EVADER}"}
      ${ROOM:+--room "${ROOM}"} ${FLY_OPTIONS:-}
    devices: ["${RADIO:-/dev/bus/usb}"]
    environment: {DEVICE_GROUP: "${RADIO_GROUP:-46}"} # plugdev, as in Bitcraze's udev rules
    network_mode: host # for motion capture
    stop_signal: SIGINT
    stop_grace_period: 2m # to land

volumes:
  cache:
