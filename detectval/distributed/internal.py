"""What `distributed` offers the other packages of detectval. None of it is public."""

from detectval.distributed._ray import ray_engine

__all__ = ["ray_engine"]
