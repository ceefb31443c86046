"""Reads files in lanes, with no index: what all formats share."""
