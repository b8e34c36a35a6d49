"""ORT's C operator interface, turned into ordinary operators. It needs neither ORT nor a compiler."""

from argand.abi.library import load_library
