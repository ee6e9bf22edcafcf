"""Jobs for other programs."""
