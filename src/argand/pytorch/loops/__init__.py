"""A Python loop over time as one Loop, for any length.

While a module is captured, `range` and a tensor's pieces are `sequences` of a symbolic length. A `for` over
one is traced for a single turn (`turns`), whose index is a symbol (`indices`). That turn is then taken out of
the graph (`extract`) and written as a Loop (`write`), or as a recursive filter (`filters`).
"""
