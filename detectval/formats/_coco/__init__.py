"""The parts of the COCO format. Annotations become columns first, from a file or from dicts alike."""
