"""What goes wrong: the type of each mistake, the classes that are confused, and the images to look at."""
