"""Each way to show a `Page`, a file each."""
