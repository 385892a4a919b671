"""Motors, rigid body, command delay and their randomisation."""
