"""The settings to deploy: score thresholds, suppression and the input size."""
