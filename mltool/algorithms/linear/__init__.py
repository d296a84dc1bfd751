"""Models that weigh and add their inputs."""
