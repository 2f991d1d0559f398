"""Tables, plots and HTML pages of results. Nothing here computes a metric."""
