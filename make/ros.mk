# ROS 2 from wheels, in .venv-ros. Needs x86_64 Linux, cmake, g++, unshare and ip.
ROS_PYTHON ?= $(PYTHON)
ROS := $(CURDIR)/.venv-ros
ROS_PIP := $(ROS)/bin/python -m pip install --quiet --no-compile --prefer-binary
ROS_SOURCES := ros2_ws/src tests/ros/interfaces
# Flights need both cores, so they run one at a time. ROS_TESTS selects tests, with pytest's options.
ROS_PYTEST := pytest -n 2 --dist worksteal tests/ros && pytest -m realtime tests/ros
ifdef ROS_TESTS
ROS_PYTEST := pytest -m "" $(ROS_TESTS)
endif

.PHONY: test-ros lint-ros

# In a network of its own, so that DDS reaches nothing else; killed nodes leave files in /dev/shm.
# The veth pair stands for the machine's LAN, which the nodes must not bind.
test-ros: .venv-ros/setup.bash
	unshare --map-root-user --net --mount bash -c 'ip link set lo up && \
	  ip link add lan0 type veth peer name lan1 && ip address add 192.0.2.1/24 dev lan0 && \
	  ip link set lan0 up && ip link set lan1 up && \
	  mount -t tmpfs tmpfs /dev/shm && . $< && export PYTHONDONTWRITEBYTECODE= && $(ROS_PYTEST)'

lint-ros: .venv/.dev
	$(BIN)/mypy --config-file ros2_ws/mypy.ini

# The wheels' CMake files name the include directories of the machine that built them.
.venv-ros/.installed: pyproject.toml constraints.txt tests/ros/requirements.txt
	$(ROS_PYTHON) -m venv $(ROS)
	$(ROS_PIP) --constraint constraints.txt --editable . pytest pytest-xdist hypothesis
	$(ROS_PIP) --requirement tests/ros/requirements.txt
	sed -i -E \
	  -e "s#[^;\"]*/cp3[^;\"]*/include/python3[.0-9]*#$$($(ROS)/bin/python -c 'import sysconfig; print(sysconfig.get_path("include"))')#" \
	  -e "s#[^;\"]*/numpy/_core/include#$$($(ROS)/bin/python -c 'import numpy; print(numpy.get_include())')#" \
	  $(ROS)/share/*/cmake/*.cmake
	@touch $@

.venv-ros/setup.bash: .venv-ros/.installed $(shell find $(ROS_SOURCES) -type f -not -name '*.pyc')
	PATH="$(ROS)/bin:$$PATH" AMENT_PREFIX_PATH="$(ROS)" CMAKE_PREFIX_PATH="$(ROS)" \
	  colcon --log-base $(ROS)/ws/log build --base-paths $(ROS_SOURCES) \
	  --build-base $(ROS)/ws/build --install-base $(ROS)/ws/install --cmake-args -DBUILD_TESTING=OFF
	printf '%s\n' '. "$(ROS)/bin/activate"' 'export AMENT_PREFIX_PATH="$(ROS)"' \
	  '. "$(ROS)/ws/install/local_setup.bash"' > $@
