"""Training on DistDGL, where each machine holds one part of the graph."""
