"""`Evaluator`, which takes a data set batch by batch."""
