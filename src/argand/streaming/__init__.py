"""From a program for whole signals to one that does a step of them, and keeps state.

`timeline` finds the period and the rates. The rules then turn each value into a `Signal`, which knows how far
it lags and how to give any span of itself. `clock` writes a step by reading the outputs, and what they read
again in later steps becomes the state.
"""

from argand.streaming.convert import Streamed, streamed
from argand.streaming.timeline import Refusal, Timeline
