"""What the teaching notebooks compute and draw, using the study's own solvers."""
