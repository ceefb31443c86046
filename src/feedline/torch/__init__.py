"""`DataLoader`: torch's, on feedline's engine."""

from feedline.torch._loader import DataLoader

__all__ = ["DataLoader"]
