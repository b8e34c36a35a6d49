"""Rewrites of a program that suit any target."""
