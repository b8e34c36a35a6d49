"""Running a graph on the NumPy kernels: the definition of what every back end must compute."""

from argand.interpret.interpreter import Interpreter, NodeRunner, Runner
from argand.types.tensors import owned
