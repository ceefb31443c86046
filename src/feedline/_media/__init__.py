"""What video and sound share: their files, containers and packets."""
