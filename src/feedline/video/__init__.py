"""Transforms for `Dataset.map` that make a video a clip. Those of `feedline.image` then act on all its frames."""

from feedline.video._sampling import even_clips, even_frames, frames_at, random_clip

__all__ = ["even_clips", "even_frames", "frames_at", "random_clip"]
