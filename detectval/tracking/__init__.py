"""How well a tracker follows objects: HOTA, CLEAR and Identity, by the rules of TrackEval."""

from detectval.tracking._evaluate import evaluate
from detectval.tracking._result import Stretch, Switch, Timeline, TrackingResult

__all__ = ["Stretch", "Switch", "Timeline", "TrackingResult", "evaluate"]
