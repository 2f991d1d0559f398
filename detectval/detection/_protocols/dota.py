"""The rules of DOTA's task 1, as its devkit has them: VOC 2007's, on quadrilaterals."""

from __future__ import annotations

from dataclasses import replace

from detectval.detection._protocols.voc import ON_QUADRILATERALS, VOC07

DOTA = replace(VOC07, rules=replace(VOC07.rules, protocol="dota"), iou_types=ON_QUADRILATERALS)
