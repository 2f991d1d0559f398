"""What formats share in how they lie on disk: folders, image files, lists of names, targets to write."""
