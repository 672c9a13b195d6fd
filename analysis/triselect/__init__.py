"""Triangulate ten variable selection methods by bootstrap stability."""
