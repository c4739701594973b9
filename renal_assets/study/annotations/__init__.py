"""Outlines drawn in QuPath, NDP.view, ImageScope or ASAP."""
