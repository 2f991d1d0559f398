"""The arithmetic of masks, all of it on runs of pixels, so that its cost never grows with the image.

Pixels are numbered down each column in turn, as COCO does. A mask's spans are the stretches of numbers that
it covers: a `Ragged` of int32 whose row is start, end, start, end and so on, in order.
"""
