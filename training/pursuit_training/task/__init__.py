"""The parts of training that are specific to pursuit: encoders, rewards and supervision."""
