"""Pretrained backbones, and snippet features of videos."""
