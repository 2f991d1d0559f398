"""Many processes and machines, on torch.distributed and Ray. Neither is imported until it is needed."""

from detectval.distributed._gather import gather
from detectval.distributed._ray import RayRun, Throughput, run_on_ray

__all__ = ["RayRun", "Throughput", "gather", "run_on_ray"]
