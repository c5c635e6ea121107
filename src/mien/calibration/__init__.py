"""The model that turns an error rate into a threshold, and its fitting."""
