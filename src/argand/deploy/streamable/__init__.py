"""Turning a model for whole signals into one for live ones."""

from argand.deploy.streamable.convert import streamable
from argand.deploy.streamable.report import Report
