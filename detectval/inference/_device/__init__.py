"""Keeping tensors on a network's device: 8-bit frames go up, and only the boxes that pass come back.

All of it runs on torch's CPU device too, which is where the tests hold it against the host's path.
"""

from detectval.inference._device.feeding import DeviceFeeder, preprocessing_place
from detectval.inference._device.sifting import Sieve, sieve_for

__all__ = ["DeviceFeeder", "Sieve", "preprocessing_place", "sieve_for"]
